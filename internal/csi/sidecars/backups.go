package sidecars

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	provisionlib "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/csi/handle"
)

// csiProvisioner is all that Kubernetes' provisioner implements.
type csiProvisioner interface {
	provisionlib.BlockProvisioner
	provisionlib.Qualifier
}

// fromBackups provisions the claims that name a Backup or a BackupPolicy, which Kubernetes' provisioner leaves to a populator.
// It shows the provisioner an empty claim, and passes the request on to CreateVolume as a parameter.
type fromBackups struct{ csiProvisioner }

func (p fromBackups) Provision(ctx context.Context, options provisionlib.ProvisionOptions) (*corev1.PersistentVolume, provisionlib.ProvisioningState, error) {
	if request := targets.RequestOfClaim(options.PVC); request != "" {
		options.PVC, options.StorageClass = options.PVC.DeepCopy(), options.StorageClass.DeepCopy()
		options.PVC.Spec.DataSource, options.PVC.Spec.DataSourceRef = nil, nil
		if options.StorageClass.Parameters != nil {
			options.StorageClass.Parameters[handle.ParamRestore] = string(request)
		}
	}
	return p.csiProvisioner.Provision(ctx, options)
}
