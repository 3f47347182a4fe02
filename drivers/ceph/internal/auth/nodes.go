package auth

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Nodes mount the volumes of each Pool and Filesystem as a user of its own. A user's name has no "client." before it.

// oldKeySuffix ends the name of a user whose key has the older type.
const oldKeySuffix = ".aes"

// NodeEntities are the entities behind the nodes' access as one user.
func NodeEntities(user string) []string {
	return []string{"client." + user, "client." + user + oldKeySuffix}
}

// nodeUser leaves the plain name free for a key of the new type, which an upgrade brings.
func (st State) nodeUser(user string) string {
	if st.KeyType != cephx.AES256K {
		return user + oldKeySuffix
	}
	return user
}

// needsSecondKey reports whether some node's kernel cannot use the key of nodeUser.
func (st State) needsSecondKey() bool { return len(st.OldKernels) > 0 && st.KeyType == cephx.AES256K }

// EnsureNodeKeys makes the keys that NodeAccess hands out, and corrects their caps.
func (k Keys) EnsureNodeKeys(ctx context.Context, user string, caps cephx.Caps) error {
	if k.KeyType == "" {
		// The type decides the user's name.
		return kit.Waiting(reasonIssuing, "Waiting to learn which type of key the monitors take")
	}
	monmap, err := k.ceph.MonMap(ctx)
	if err != nil {
		return err
	}
	// The monitors prefer the newer type from the start of rekeying. Older monitors have no choice to be told.
	var keyType cephx.KeyType
	if monmap.NewKeyType() != k.KeyType {
		keyType = k.KeyType
	}
	if _, err := k.ensure(ctx, "client."+k.nodeUser(user), caps, keyType); err != nil || !k.needsSecondKey() {
		return err
	}
	_, err = k.ensure(ctx, "client."+user+oldKeySuffix, caps, cephx.AES)
	if _, refused := errors.AsType[*client.Refusal](err); refused {
		// The monitors refuse for a few seconds after the type has been allowed. That holds up no other
		// node, and the pod on one that needs the key is told why it waits.
		return nil
	}
	return err
}

// RevokeNodeKeys ends the nodes' access as one user.
func (k Keys) RevokeNodeKeys(ctx context.Context, user string) error {
	return work.Each(NodeEntities(user), func(entity string) error { return k.Revoke(ctx, entity) })
}

// NodeAccess returns what a node needs to act as a user, or kit.Waiting until EnsureNodeKeys has made its key.
func (r Reader) NodeAccess(ctx context.Context, user string) (map[string][]byte, error) {
	if r.guest != nil {
		return r.guest.Encode(), nil
	}
	key, err := r.Issued(ctx, "client."+r.nodeUser(user))
	if err != nil {
		return nil, err
	}
	a := access.Access{FSID: r.fsid, Monitors: r.monitors, User: r.nodeUser(user), Key: key.Key}
	if r.needsSecondKey() {
		if a.OldKey, err = r.oldKey(ctx, user); err != nil {
			return nil, err
		}
		a.OldUser = user + oldKeySuffix
	}
	return a.Encode(), nil
}

// oldKey returns the key that an old kernel needs, or nothing if it has yet to be made.
func (r Reader) oldKey(ctx context.Context, user string) (string, error) {
	entry, err := r.Get(ctx, "client."+user+oldKeySuffix)
	if err != nil || !isOld(entry.Next()) {
		return "", client.IgnoreMissing(err)
	}
	return entry.Next().Key, nil
}

func isOld(key cephx.Entry) bool { return cephx.TypeOf(key.Key) == cephx.AES }

// AwaitOldKey returns kit.Waiting until the key that an old kernel needs has been made, so that reconciles go on.
func (r Reader) AwaitOldKey(ctx context.Context, user string) error {
	if len(r.OldKernels) == 0 {
		return nil
	}
	key, err := r.oldKey(ctx, user)
	if key == "" && err == nil {
		return kit.Waiting(reasonIssuing, "Issuing a key that the kernel on %s can use", kit.Names(r.OldKernels))
	}
	return err
}

// Kernels before 7.0 know only AES keys, which newer Ceph refuses by default. While a node has such a
// kernel, the monitors allow that type and each Pool and Filesystem has a second key of it.

const (
	// oldKeysRecord is there while it is Keelson, not an administrator, that has allowed the type.
	oldKeysRecord = model.OldKeysRecord
	// idleFor outlasts a mount that began just before its Secret changed, until its node has reported it.
	idleFor = 45 * time.Second
)

// NoteKernels lists the nodes whose kernels need old keys. A node that has not reported keeps its need.
func (st *State) NoteKernels(nodes []driver.Node) {
	var names []string
	for _, node := range nodes {
		usesKernel := slices.ContainsFunc(node.Clients, func(c v1alpha1.VolumeClient) bool {
			return c.Driver == model.DriverName && c.Type == v1alpha1.KernelClient
		})
		isOld := usesKernel && !cephx.KernelKnows(node.Kernel, cephx.AES256K)
		wasOld := node.Kernel == "" && slices.Contains(st.OldKernels, node.Name)
		if isOld || wasOld {
			names = append(names, node.Name)
		}
	}
	st.OldKernels = names
}

func allowKeyTypes(types cephx.KeyType) client.Write {
	return setInMonMap("auth_allowed_ciphers", types)
}

// ConfigureOldKeys allows the type while a kernel needs it. After that, and after an upgrade, it revokes
// each of the nodes' old keys once no mount uses it, and disallows the type when no key of it is left.
func (k Keys) ConfigureOldKeys(ctx context.Context, nodes []driver.Node) error {
	monmap, err := k.ceph.MonMap(ctx)
	if err != nil || k.KeyType != cephx.AES256K {
		return err
	}
	if len(k.OldKernels) > 0 {
		if monmap.Allows(cephx.AES) {
			return k.revokeMistyped(ctx, nodes)
		}
		return k.writer.Do(ctx, client.SetRecord(oldKeysRecord, true), allowKeyTypes(cephx.AES+","+cephx.AES256K))
	}
	records, err := k.ceph.Records(ctx)
	if err != nil || !records.Has(oldKeysRecord) {
		return err
	}
	all, err := listKeys.Get(ctx, k.ceph)
	if err != nil {
		return err
	}
	old := slices.DeleteFunc(all.Entries, func(e cephx.Entry) bool { return !isOld(e) })
	if len(old) == 0 {
		return k.writer.Do(ctx, allowKeyTypes(cephx.AES256K), client.RemoveRecord(oldKeysRecord))
	}
	return k.writer.DoAll(ctx, k.cache.revokeIdle(unmounted(old, nodes), time.Now())...)
}

// revokeMistyped makes way for a key of the older type where its user has one of the newer. The first release made
// such keys for a Pool or Filesystem that came together with its cluster, or during rekeying.
func (k Keys) revokeMistyped(ctx context.Context, nodes []driver.Node) error {
	clients, err := k.Clients(ctx)
	if err != nil {
		return err
	}
	mistyped := unmounted(slices.DeleteFunc(slices.Clone(clients), isOld), nodes)
	return k.writer.DoAll(ctx, k.cache.revokeIdle(mistyped, time.Now())...)
}

var nodesOldKey = regexp.MustCompile(`^client\.keelson\.(pool|filesystem)\.[^.]+\.aes$`)

// unmounted names those of the nodes' old keys with which no node has a volume mounted.
func unmounted(keys []cephx.Entry, nodes []driver.Node) (entities []string) {
	for _, key := range keys {
		uses := func(n driver.Node) bool { return slices.Contains(n.Logins, strings.TrimPrefix(key.Entity, "client.")) }
		if nodesOldKey.MatchString(key.Entity) && !slices.ContainsFunc(nodes, uses) {
			entities = append(entities, key.Entity)
		}
	}
	return entities
}

// revokeIdle times the entities that are idle now, and returns the revocations of those that have been for long enough.
func (c *Cache) revokeIdle(entities []string, now time.Time) (revocations []client.Write) {
	c.idle.RemoveIf(func(entity string, _ time.Time) bool { return !slices.Contains(entities, entity) })
	for _, entity := range entities {
		if since, ok := c.idle.Get(entity); !ok {
			c.idle.Set(entity, now)
		} else if now.Sub(since) > idleFor {
			revocations = append(revocations, removeKey(entity))
		}
	}
	return revocations
}

// ExplainOldKeys marks Ceph's warnings about the older type that are expected, and says when each ends.
func ExplainOldKeys(st State, problem *driver.Problem) {
	var why string
	switch code, ok := strings.CutPrefix(problem.Code, "AUTH_INSECURE_"); {
	case !ok || strings.HasPrefix(code, "GLOBAL_ID"):
	case st.KeyType == cephx.AES:
		why = "the upgrade's last step gives the daemons keys of the new type"
	case code == "ROTATING_SERVICE_KEY_TYPE":
		why = "Ceph's own short-lived keys from before the upgrade expire within a few hours"
	case !slices.Contains([]string{"KEYS_ALLOWED", "KEYS_CREATABLE", "CLIENT_KEY_TYPE"}, code):
	case len(st.OldKernels) > 0:
		why = fmt.Sprintf("the weaker key type aes is allowed for as long as the kernel on %s is older than 7.0",
			kit.Names(st.OldKernels))
	default:
		why = "the weaker key type aes is allowed until each volume that was mounted with it has been unmounted, " +
			"and each ClientKey that has it has been rotated"
	}
	if why != "" {
		problem.Expected, problem.Message = true, problem.Code+": "+why
	}
}
