package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// These are the grants that a ClientKey can match. Any other is either narrower, as one for a path or a
// namespace is, or names no pool.
var (
	poolGrant       = regexp.MustCompile(`^(?:profile (rbd|rbd-read-only)|allow (r|rx|rw|rwx|\*|all)) pool[= ]"?([-.\w]+)"?$`)
	filesystemGrant = regexp.MustCompile(`^allow (r|rx|rw|rwx|\*|all) tag cephfs data=([-.\w]+)$`)
	serverGrant     = regexp.MustCompile(`^allow (r|rw[ps]*|\*|all)(?: fsname=([-.\w]+))?$`)
)

func grants(caps input.Value) []string {
	const mostGrants = 256
	var all []string
	for grant := range strings.SplitSeq(strings.ReplaceAll(caps.Text(), ";", ","), ",") {
		if grant = strings.Join(strings.Fields(grant), " "); grant != "" {
			all = append(all, grant)
		}
		if len(all) > mostGrants {
			caps.Refuse("it has more than %d grants", mostGrants)
			return nil
		}
	}
	return all
}

func readOnly(rights string) bool {
	return rights == "r" || rights == "rx" || rights == "rbd-read-only"
}

// client makes two keys for one that may write to some of what it reads, since a ClientKey has one access.
func (c *converter) client(s source) {
	if c.refuseExternal(s.at, s.namespace, "ClientKey") {
		return
	}
	caps := s.spec.Get("caps")
	caps.Get("mon").AcceptIf("profile rbd", "allow r")
	var writer, reader v1alpha1.ClientKeySpec
	key := func(onlyReads bool) *v1alpha1.ClientKeySpec {
		if onlyReads {
			return &reader
		}
		return &writer
	}
	counterpart := func(kind, oldName string) v1alpha1.Name {
		name, ok := c.find(kind, s.namespace, oldName)
		if !ok {
			caps.Get("osd").Decide("the input gives no %s %s; the key waits until there is one", kind, name)
		}
		return v1alpha1.Name(name)
	}
	for _, grant := range grants(caps.Get("osd")) {
		if m := poolGrant.FindStringSubmatch(grant); m != nil {
			k := key(readOnly(m[1] + m[2]))
			k.Pools = input.AppendOnce(k.Pools, counterpart("Pool", m[3]))
		} else if m := filesystemGrant.FindStringSubmatch(grant); m != nil {
			k := key(serversOnlyRead(caps.Get("mds"), m[2]) || readOnly(m[1]))
			k.Filesystems = input.AppendOnce(k.Filesystems, counterpart("Filesystem", m[2]))
		} else if grant == "allow class-read object_prefix rbd_children" {
			caps.Get("osd").Note("the grant for rbd_children is left out: the rbd profile covers it")
		} else {
			caps.Get("osd").Refuse("a ClientKey reaches all of each pool or filesystem that it names, which is not what %q grants", grant)
		}
	}
	if !caps.Get("osd").Given() {
		caps.Refuse("it grants no pool or filesystem, and a ClientKey reaches nothing else")
	}
	reader.Pools = slices.DeleteFunc(reader.Pools, func(name v1alpha1.Name) bool { return slices.Contains(writer.Pools, name) })

	secret := v1alpha1.SecretName{Namespace: cmp.Or(s.namespace, rookNamespace), Name: cmp.Or(s.spec.Get("secretName").Text(), "rook-ceph-client-"+s.name)}
	emit := func(spec v1alpha1.ClientKeySpec, access v1alpha1.Access) {
		spec.Cluster, spec.Access, spec.Secret = c.clusterName(s), access, secret
		c.emit("ClientKey", &v1alpha1.ClientKey{Spec: spec}, s)
	}
	writes, reads := len(writer.Pools)+len(writer.Filesystems) > 0, len(reader.Pools)+len(reader.Filesystems) > 0
	if writes {
		emit(writer, v1alpha1.ReadWrite)
	}
	if writes && reads {
		s.name, secret.Name = s.name+"-read-only", secret.Name+"-read-only"
		caps.Get("osd").Decide("a ClientKey has one access, so what this client may only read gets a second key, in the Secret %s", secret.Name)
	}
	if reads {
		emit(reader, v1alpha1.ReadOnly)
	}
}

// serversOnlyRead reads what the metadata servers allow in a filesystem.
func serversOnlyRead(caps input.Value, filesystem string) bool {
	var rights []string
	for _, grant := range grants(caps) {
		if m := serverGrant.FindStringSubmatch(grant); m != nil && (m[2] == "" || m[2] == filesystem) {
			rights = append(rights, m[1])
		} else if m == nil {
			caps.Refuse("a ClientKey reaches all of a filesystem, which is more than %q grants", grant)
			return true
		}
	}
	if len(rights) == 0 {
		caps.Refuse("it grants nothing in %s, and a ClientKey would reach all of it", filesystem)
	}
	return !slices.ContainsFunc(rights, func(r string) bool { return !readOnly(r) })
}
