package rook

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/cephvolume"
	"keelson.dev/keelson/internal/cli/takeover/live"
	"keelson.dev/keelson/internal/topology"
)

func (p *Proposal) planOSDs(s *survey) {
	first := len(p.Daemons)
	for _, d := range s.daemons(model.TypeOSD) {
		daemon := p.add(s, model.TypeOSD, &d, d.Labels["ceph-osd-id"])
		daemon.ID = daemon.Successor
		if d.Labels["ceph.rook.io/pvc"] != "" {
			p.obstacle("%s is on a PersistentVolumeClaim, and Keelson takes over only OSDs on a node's own disks", daemon)
		} else if node := model.Find(s.nodes, func(n *corev1.Node) bool { return n.Name == daemon.Node }); node != nil {
			p.planDevices(s, node, daemon, envOf(&d, "ROOK_OSD_UUID"))
		}
	}
	if have := len(p.Daemons) - first; have != len(s.ceph.osdmap.OSDs) {
		p.obstacle("Ceph has %d OSDs, and Rook runs %d. Purge those that are gone", len(s.ceph.osdmap.OSDs), have)
	}
	if e := p.Cluster.Spec.Encryption; e != nil && !slices.Contains(s.secrets, e.SecretName) {
		p.obstacle("The encrypted disks need a key of Keelson's. Keep a copy of it outside Kubernetes, since Rook's will stop fitting. To make one: "+
			"(umask 077; openssl rand -hex 32 > disk.key) && kubectl -n %s create secret generic %s --from-file=key=disk.key", v1alpha1.Namespace, e.SecretName)
	}
	slices.SortStableFunc(p.Daemons[first:], func(a, b Daemon) int { return cmp.Compare(a.Node, b.Node) })
}

func (p *Proposal) planDevices(s *survey, node *corev1.Node, osd *Daemon, uuid string) {
	disks := slices.DeleteFunc(slices.Clone(s.disks), func(d v1alpha1.Disk) bool { return d.Status.Node != node.Name })
	told := model.Find(s.ceph.devices, func(m *cephvolume.Metadata) bool { return strconv.Itoa(m.ID) == osd.ID })
	if told == nil || told.Database == "" {
		p.obstacle("%s has not told the monitors which devices it has. Restart it", osd)
		return
	}
	data, labels, err := cephvolume.Survey{UUID: uuid, Metadata: *told, Disks: disks, ConfigKeys: s.ceph.configKeys}.Examine()
	if err != nil {
		p.obstacle("%s %v", osd, err)
		return
	}
	osd.Labels = labels
	n := topology.NewNode(p.Cluster, model.Driver{}, topology.Inventory{Node: node, Disks: disks})
	settings, have := n.SettingsOf(&data.Status), s.ceph.crush.Class(told.ID)
	// By default, Rook gives a device's class only to a new OSD.
	if ofGroup := settings.Class != "" && settings.Class != n.DeviceClass(); ofGroup && string(settings.Class) != have {
		p.obstacle("%s has the class %s, and the CephCluster gives %s the class %s, so its data would move. Make the two agree", osd, have, data.Status.Path, settings.Class)
	}
	if osd.isEncrypted() && p.Cluster.Spec.Encryption == nil {
		p.Cluster.Spec.Encryption = &v1alpha1.Encryption{SecretName: p.Cluster.Name + "-disk-key"}
	} else if settings.Encrypted && !osd.isEncrypted() {
		p.loss("%s was made before the CephCluster set encryptedDevice. The cluster will be Stalled until you run `keelson disk encrypt %s`", osd, p.Cluster.Name)
	}
}

func (d Daemon) isEncrypted() bool { return d.Labels != nil && len(d.Labels.Encrypted) > 0 }

func (t *Takeover) labeller(r *Record) cephvolume.Labeller {
	return cephvolume.Labeller{API: t.API, Ceph: t.Ceph, Wait: t.Wait, Cluster: r.Cluster}
}

// relabel does nothing once Keelson may have started the OSD, whose labels must then be left alone.
func (t *Takeover) relabel(ctx context.Context, r *Record, d Daemon) error {
	if d.Labels == nil {
		return nil
	}
	cluster := &v1alpha1.StorageCluster{}
	err := t.API.Get(ctx, client.ObjectKey{Name: r.Cluster.Name}, cluster)
	if err != nil || !slices.Contains(strings.Split(cluster.Annotations[v1alpha1.AnnotationWithheld], ","), d.String()) {
		return err
	}
	return t.labeller(r).Relabel(ctx, d.Node, *d.Labels)
}

func (t *Takeover) revocations(r *Record) (steps []live.Step) {
	for _, d := range r.Daemons {
		if d.isEncrypted() {
			steps = append(steps, step("Revoking Rook's passphrase of "+d.String(), func(ctx context.Context) error {
				return t.labeller(r).Revoke(ctx, d.Node, *d.Labels)
			}))
		}
	}
	return steps
}
