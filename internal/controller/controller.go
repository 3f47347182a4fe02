// Package controller wires the operator's controllers together. Each lives in a package beneath this one, owns its
// state, and imports none of the others: they tell each other things through objects in Kubernetes.
//
// A controller gives kit.Loop a function that calls its steps in order. A step takes what it needs as arguments, and
// returns what later steps need. What the controllers have in common is in the packages workload, owned, identity,
// systems, inuse, datastatus, index and watch.
package controller

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/internal/controller/cluster"
	"keelson.dev/keelson/internal/controller/keys"
	"keelson.dev/keelson/internal/controller/node"
	"keelson.dev/keelson/internal/controller/objects"
	"keelson.dev/keelson/internal/controller/volumes"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/workload"
)

// Setup adds every controller, and the indexes that they need, to the manager.
func Setup(ctx context.Context, mgr manager.Manager, env *program.Env) error {
	return errors.Join(
		index.Setup(ctx, mgr.GetFieldIndexer()),
		workload.AddIndexes(ctx, mgr.GetFieldIndexer()),
		cluster.Setup(mgr, env),
		node.Setup(ctx, mgr, env),
		volumes.Setup(ctx, mgr, env),
		keys.Setup(mgr, env),
		objects.Setup(ctx, mgr, env),
	)
}
