package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// clusterPass is one pass over a StorageCluster.
type clusterPass struct {
	*Env
	cluster *v1alpha1.StorageCluster

	driver driver.Driver
	// storageInvalid is why spec.storage cannot be acted on, if it cannot.
	storageInvalid error
	// tooLarge is why no further node or disk is taken, if none is.
	tooLarge error
	sites    []site
	handle   *systems.Handle
	nodes    []driver.Node
	planned  []string
	// members are the StorageNodes, and removed the devices that each node holds for the cluster no longer.
	members     []v1alpha1.StorageNode
	removed     map[string][]v1alpha1.RemovedDevice
	deployments []appsv1.Deployment
	// retireRefusal is the plan's, for a node whose daemons have nowhere to go.
	retireRefusal error
	notices       []string
	// joining names the nodes that are about to serve, or to serve with more devices.
	joining []string
	health  driver.Health
	// shown is the status as it was stored before this reconcile. answered is true once the storage system has given its health.
	shown    *v1alpha1.StorageClusterStatus
	answered bool
}

func setupStorageCluster(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.StorageCluster, *clusterPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, Resync: 10 * time.Second,
		New: func() *v1alpha1.StorageCluster { return &v1alpha1.StorageCluster{} },
		Begin: func(c *v1alpha1.StorageCluster) *clusterPass {
			return &clusterPass{Env: env, cluster: c, shown: c.Status.DeepCopy()}
		},
		Steps: []kit.Step[*clusterPass]{
			{Name: "count what uses it", Run: (*clusterPass).recordUse, Advisory: true},
			{Name: "list released volumes", Run: (*clusterPass).recordReleased, Advisory: true},
			{Name: "survey the nodes", Run: (*clusterPass).surveyNodes},
			{Name: "check the spec", Run: (*clusterPass).checkSpec, Advisory: true},
			{Name: "settle the identity", Run: (*clusterPass).settleIdentity},
			{Name: "plan", Run: (*clusterPass).plan, Advisory: true},
			{Name: "retire", Run: (*clusterPass).retire, Advisory: true},
			{Name: "remove daemons", Run: (*clusterPass).removeGone, Advisory: true},
			{Name: "make StorageNodes", Run: (*clusterPass).fanOut, Advisory: true},
			{Name: "claim disks", Run: (*clusterPass).claimDisks, Advisory: true},
			{Name: "follow the nodes", Run: (*clusterPass).followMembers, Advisory: true},
			{Name: "configure", Run: (*clusterPass).configure, Advisory: true},
			{Name: "lift fences", Run: (*clusterPass).liftFences, Advisory: true},
			{Name: "list retained data", Run: (*clusterPass).tendRetained, Advisory: true},
			{Name: "observe", Run: (*clusterPass).observe},
		},
		Summary:   (*clusterPass).summary,
		Look:      (*clusterPass).lookWhilePaused,
		Conclude:  (*clusterPass).dateStatus,
		Stored:    (*clusterPass).renewHeartbeat,
		Finalizer: v1alpha1.Finalizer,
		InUse:     (*clusterPass).inUse,
		Cleanup: []kit.Step[*clusterPass]{
			{Name: "stop the daemons", Run: (*clusterPass).stopDaemons},
			{Name: "erase", Run: (*clusterPass).erase},
			{Name: "remove the StorageNodes", Run: (*clusterPass).removeMembers},
			{Name: "stop late daemons", Run: (*clusterPass).stopDaemons},
			{Name: "release", Run: (*clusterPass).release},
		},
	}
	all := env.enqueueListed(&v1alpha1.StorageClusterList{}, everything)
	contents := env.enqueueForContents()
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.StorageCluster{}).WithOptions(workers).
		Watches(&corev1.Node{}, all, builder.WithPredicates(nodeChanged)).
		Watches(&v1alpha1.NodeAgent{}, all).
		Watches(&v1alpha1.Disk{}, all).
		Watches(&v1alpha1.StorageNode{}, enqueueOwner(ownerCluster)).
		Watches(&corev1.Secret{}, enqueueOwner(ownerCluster)).
		Watches(&corev1.Service{}, enqueueOwner(ownerCluster)).
		Watches(&corev1.PersistentVolume{}, contents).
		Watches(&v1alpha1.Bucket{}, contents).
		Complete(rested(loop, &env.sizes))
}

var nodeChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	was, now := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	same := equality.Semantic.DeepEqual
	return !same(was.Labels, now.Labels) || !same(was.Spec, now.Spec) || !same(was.Status, now.Status)
}}

func (p *clusterPass) surveyNodes(ctx context.Context) (err error) {
	if p.driver, err = p.Systems.Driver(p.cluster.Spec.Driver); err != nil {
		return err
	}
	var entries []storageEntry
	entries, p.storageInvalid = compileStorage(&p.cluster.Spec)
	if checker, ok := p.driver.(driver.Checker); ok && p.storageInvalid == nil {
		if p.storageInvalid = checker.CheckSpec(&p.cluster.Spec); p.storageInvalid != nil {
			entries = nil
		}
	}
	var nodes corev1.NodeList
	if err := p.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	slices.SortFunc(nodes.Items, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for i := range nodes.Items {
		// No agent runs on Windows.
		if nodes.Items[i].Labels[corev1.LabelOSStable] == string(corev1.Windows) {
			continue
		}
		s, err := p.survey(ctx, p.cluster, entries, &nodes.Items[i])
		if err != nil {
			return err
		}
		p.sites = append(p.sites, s)
	}
	var members v1alpha1.StorageNodeList
	var deployments appsv1.DeploymentList
	err = errors.Join(p.Client.List(ctx, &members, ofCluster(p.cluster)...),
		p.Client.List(ctx, &deployments, client.MatchingLabels{v1alpha1.LabelCluster: p.cluster.Name}, client.UnsafeDisableDeepCopy))
	p.members, p.deployments = members.Items, deployments.Items
	size := len(p.deployments)
	for _, s := range p.sites {
		size += len(s.disks)
	}
	p.sizes.Store(p.cluster.Name, size)
	slices.SortFunc(p.members, func(a, b v1alpha1.StorageNode) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(p.deployments, func(a, b appsv1.Deployment) int { return cmp.Compare(a.Name, b.Name) })
	return err
}

func (p *clusterPass) checkSpec(context.Context) error {
	p.tooLarge = checkSize(p.cluster, p.driver.StorageDaemon(), p.sites)
	problems := []error{p.storageInvalid, p.tooLarge}
	types := p.driver.DaemonTypes()
	if unknown := unknownDaemonKeys(&p.cluster.Spec, types); len(unknown) > 0 {
		problems = append(problems, kit.Stalled("InvalidSpec", "%s names no daemon; the keys are all, %s", kit.Names(unknown), strings.Join(types, ", ")))
	}
	if checker, ok := p.driver.(driver.Parameterized); ok {
		problems = append(problems, checker.CheckParameters(p.cluster.Spec.Parameters))
	} else if len(p.cluster.Spec.Parameters) > 0 {
		problems = append(problems, kit.Stalled("InvalidSpec", "The driver %s has no parameters. Take out spec.parameters", p.driver.Name()))
	}
	if p.storageInvalid == nil {
		problems = append(problems, namedButUnusable(p.cluster, p.driver.StorageDaemon(), p.sites)...)
		p.notices = append(p.notices, outsideSpec(p.cluster, p.sites)...)
	}
	return errors.Join(problems...)
}

func (p *clusterPass) describeNodes(clusterID string) []driver.Node {
	nodes := make([]driver.Node, len(p.sites))
	for i, s := range p.sites {
		nodes[i] = s.forDriver(&p.cluster.Spec, p.driver.DaemonTypes(), s.devices(clusterID, nil))
	}
	return nodes
}

func (p *clusterPass) configure(ctx context.Context) error {
	return p.handle.System.Configure(ctx, p.handle.Cluster, p.nodes)
}
