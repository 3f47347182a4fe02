package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/topology"
)

const rebuildQuestion = "Each of these disks is ERASED and filled again, a failure domain at a time. Its data moves off first if there is room. " +
	"Otherwise that data has one copy fewer until the disk has been filled. Go ahead?"

// RebuildCommand returns `keelson disk rebuild`.
func RebuildCommand(conn *kube.Connection) *cobra.Command {
	return RetireCommand(conn, v1alpha1.RetireRebuild, "Erase disks and take them again, with the encryption and the database that the spec gives them now")
}

// EncryptCommand returns `keelson disk encrypt`.
func EncryptCommand(conn *kube.Connection) *cobra.Command {
	var o retireOptions
	cmd := &cobra.Command{
		Use: "encrypt CLUSTER", Short: "Rebuild the disks that a cluster took before its spec asked for encryption", Args: cobra.ExactArgs(1),
		ValidArgsFunction: conn.Complete(kube.ClusterNames),
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, names []string) error {
			all, err := findUnencrypted(cmd.Context(), api, names[0])
			if err != nil {
				return err
			}
			if len(all) == 0 {
				s := screen.New(cmd.OutOrStdout())
				s.Line(screen.Plain("Every disk that spec.storage selects with encrypted: true is encrypted."))
				return s.Err
			}
			return o.run(cmd, api, all)
		}),
	}
	o.addTo(cmd)
	return cmd
}

func findUnencrypted(ctx context.Context, api client.Reader, name string) (all []retirement, _ error) {
	cluster := &v1alpha1.StorageCluster{}
	var storageNodes v1alpha1.StorageNodeList
	var nodes corev1.NodeList
	var disks v1alpha1.DiskList
	if err := errors.Join(api.Get(ctx, client.ObjectKey{Name: name}, cluster), api.List(ctx, &storageNodes), api.List(ctx, &nodes), api.List(ctx, &disks)); err != nil {
		return nil, err
	}
	if cluster.Spec.Encryption == nil {
		return nil, fmt.Errorf("the spec of %s asks for no encryption. Give it spec.encryption.secretName, and encrypted: true in spec.storage", name)
	}
	for _, s := range storageNodes.Items {
		i := slices.IndexFunc(nodes.Items, func(n corev1.Node) bool { return n.Name == s.Spec.Node })
		if s.Spec.Cluster != name || i < 0 {
			continue
		}
		// Only Ceph encrypts disks.
		agent := &v1alpha1.NodeAgent{}
		if err := api.Get(ctx, client.ObjectKey{Name: s.Spec.Node}, agent); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		node := topology.NewNode(cluster, model.Driver{}, topology.Inventory{Node: &nodes.Items[i], Agent: agent, Disks: disks.Items})
		for _, device := range node.Unencrypted(s.Status.Devices) {
			if action := cluster.Spec.RetireActionFor(s.Spec.Node, device.ID); cmp.Or(action, v1alpha1.RetireRebuild) == v1alpha1.RetireRebuild {
				r := retirementOf(&s, device)
				r.Action = v1alpha1.RetireRebuild
				all = append(all, r)
			}
		}
	}
	return all, nil
}

// isRebuilt reports whether nothing is left of the old device, and its disk serves again. One that had vanished has no
// disk to wait for.
func (r retirement) isRebuilt(storageNodes []v1alpha1.StorageNode, disks []report.Disk) bool {
	if slices.ContainsFunc(disks, func(d report.Disk) bool { return d.Owner != nil && d.Owner.DeviceID == r.Device }) {
		return false
	}
	return r.device.Missing || slices.ContainsFunc(storageNodes, func(s v1alpha1.StorageNode) bool {
		return s.Spec.Cluster == r.cluster && s.Spec.Node == r.node && slices.ContainsFunc(s.Status.Devices, func(d v1alpha1.Device) bool {
			return d.Disk == r.device.Disk && (d.Disk != "" || d.Path == r.device.Path) && d.Use != nil && d.Use.Up
		})
	})
}
