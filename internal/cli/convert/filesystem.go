package convert

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/daemons"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/convert/layouts"
)

// filesystem makes a Filesystem for each class, or for each data pool if there is no class: a Filesystem
// has one layout.
func (c *converter) filesystem(s source) {
	if c.takeExisting(s, fileClass, s.name) {
		return
	}
	pools := s.spec.Get("dataPools").Items()
	if len(pools) == 0 {
		s.spec.Get("dataPools").Refuse("it has no data pool, so its redundancy is not known")
	}
	layouts.RefuseMirroring(s.spec)
	layouts.KeepOnDelete(s.spec, "preserveFilesystemOnDelete", "preservePoolsOnDelete")
	c.metadataServers(s)

	cluster, emitted := c.clusterName(s), false
	emit := func(pool input.Value, from source, options v1alpha1.ClassOptions) {
		fs := &v1alpha1.Filesystem{Spec: v1alpha1.FilesystemSpec{Cluster: cluster, Layout: layouts.Data(pool), StorageClass: options}}
		if active := s.spec.Get("metadataServer", "activeCount").Number(); active > 1 {
			fs.Spec.ActiveServers = active
		}
		fs.Spec.MetadataDeviceClass = layouts.MetadataClass(s.spec.Get("metadataPool"), fs.Spec.Layout)
		c.emit("Filesystem", fs, from)
		c.made = append(c.made, counterpart{"Filesystem", s.namespace, from.name, fs.Name})
		emitted = true
	}
	names, served := dataPoolNames(s, pools), make([]bool, len(pools))
	for _, k := range c.classes {
		if k.kind != fileClass || k.used || k.target != s.name || !sameNamespace(k.namespace, s.namespace) {
			continue
		}
		i := slices.IndexFunc(names, func(name string) bool { return k.dataPool == "" || k.dataPool == name })
		if i < 0 {
			continue
		}
		from := s
		if emitted {
			from = s.forClass(k, "Filesystem")
		}
		served[i] = true
		emit(pools[i], from, c.options(k).ClassOptions)
	}
	hasClass := emitted
	for i, pool := range pools {
		from := s
		switch {
		case served[i]:
			continue
		case hasClass:
			pool.Lose("left out: no class in the input uses this pool, and a Filesystem has one layout")
			continue
		case emitted:
			from.name = names[i]
			pool.Decide("a Filesystem has one layout, so this pool gets a Filesystem of its own")
		}
		emit(pool, from, v1alpha1.ClassOptions{})
	}
}

// dataPoolNames returns the names that Rook gives the pools in Ceph.
func dataPoolNames(s source, pools []input.Value) []string {
	names := make([]string, len(pools))
	asGiven := s.spec.Get("preservePoolNames").Flag()
	for i, pool := range pools {
		if names[i] = pool.Get("name").Text(); names[i] == "" {
			names[i] = fmt.Sprintf("%s-data%d", s.name, i)
		} else if !asGiven {
			names[i] = s.name + "-" + names[i]
		}
	}
	return names
}

// metadataServers moves the servers' settings to the cluster, where Keelson keeps them.
func (c *converter) metadataServers(s source) {
	servers := s.spec.Get("metadataServer")
	servers.Get("activeStandby").AcceptIf("true")
	home := c.home(s.namespace)
	if home == nil {
		leaveToCluster(servers, "mds", "placement", "resources", "annotations", "labels", "priorityClassName")
		return
	}
	home.settings().Take("mds", func(field string) input.Value { return servers.Get(field) })
	daemons.Adopt(&home.Spec.PriorityClassNames, "mds", servers.Get("priorityClassName"), input.Value.Text)
	home.settings().NoteSharedAffinity(servers.Get("placement", "nodeAffinity"))
}

func leaveToCluster(settings input.Value, daemon string, fields ...string) {
	for _, field := range fields {
		settings.Get(field).Lose("left out: it belongs in the StorageCluster, under the key %s, and the CephCluster is not in the input", daemon)
	}
}
