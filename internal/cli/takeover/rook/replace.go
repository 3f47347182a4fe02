package rook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

// daemons returns the monitors or all other daemons, in their order.
func (r *Record) daemons(monitors bool) []Daemon {
	return slices.DeleteFunc(slices.Clone(r.Daemons), func(d Daemon) bool { return (d.Type == model.TypeMon) != monitors })
}

func (t *Takeover) keyOf(d Daemon) client.ObjectKey {
	return client.ObjectKey{Namespace: t.Namespace, Name: d.Deployment}
}

func (r *Record) labelsOf(d Daemon) client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.LabelCluster: r.Cluster.Name, v1alpha1.LabelDaemon: d.Type, v1alpha1.LabelDaemonID: d.Successor}
}

// isStopped reports whether Rook's daemon has been told to stop. Its turn has then come already.
func (t *Takeover) isStopped(ctx context.Context, d Daemon) (bool, error) {
	deployment := &appsv1.Deployment{}
	if err := t.API.Get(ctx, t.keyOf(d), deployment); err != nil {
		return true, client.IgnoreNotFound(err)
	}
	return *deployment.Spec.Replicas == 0, nil
}

// replace stops Rook's daemon, and starts Keelson's only when that has gone.
func (t *Takeover) replace(ctx context.Context, r *Record, d Daemon) error {
	if d.Type == model.TypeRGW {
		return t.replaceGateways(ctx, r, d)
	}
	stopped, err := t.isStopped(ctx, d)
	if err != nil {
		return err
	}
	if d.Labels != nil && !stopped {
		if err := t.Wait.Until(ctx, func() error { return t.labeller(r).CheckKeys(ctx, *d.Labels) }); err != nil {
			return err
		}
	}
	return t.swap(ctx, r, d, !stopped, func() error {
		if err := t.stop(ctx, t.keyOf(d)); err != nil || d.Successor == "" {
			return err
		}
		if err := t.relabel(ctx, r, d); err != nil {
			return err
		}
		// Keelson's Service takes the same address.
		if err := t.deleteService(ctx, d.Service); err != nil {
			return err
		}
		if err := t.editWithheld(ctx, r, func(names []string) []string {
			return slices.DeleteFunc(names, func(name string) bool { return name == d.Type+"."+d.Successor })
		}); err != nil {
			return err
		}
		return t.Wait.Until(ctx, func() error { return t.checkStarted(ctx, r, d) })
	})
}

// giveBack undoes replace, for any daemon but a monitor.
func (t *Takeover) giveBack(ctx context.Context, r *Record, d Daemon) error {
	if d.Type == model.TypeRGW {
		return t.giveBackGateways(ctx, d)
	}
	if stopped, err := t.isStopped(ctx, d); err != nil {
		return err
	} else if !stopped {
		// It was never taken, or a way back that was cut short has started it again.
		return t.swap(ctx, r, d, false, func() error { return t.restart(ctx, t.keyOf(d)) })
	}
	// One that has failed to start is given back at once.
	serves := t.checkStarted(ctx, r, d) == nil && t.checkServes(ctx, d.Type, d.Successor) == nil
	return t.swap(ctx, r, d, serves, func() error {
		if d.Successor != "" {
			if err := t.editWithheld(ctx, r, func(names []string) []string { return append(names, d.Type+"."+d.Successor) }); err != nil {
				return err
			}
		}
		if err := t.Wait.Until(ctx, func() error { return t.checkNoPods(ctx, v1alpha1.Namespace, r.labelsOf(d)) }); err != nil {
			return err
		}
		return t.restart(ctx, t.keyOf(d))
	})
}

// swap runs exchange when Ceph can do without the daemon, and returns when one of its name serves again. The daemon that
// is to stop may have done so already.
func (t *Takeover) swap(ctx context.Context, r *Record, d Daemon, running bool, exchange func() error) error {
	if running {
		if err := t.Wait.Until(ctx, func() error { return t.checkSpare(ctx, r, d) }); err != nil {
			return err
		}
	}
	if d.Type == model.TypeOSD {
		return t.keepPlacement(ctx, d, exchange)
	}
	if err := exchange(); err != nil || d.Successor == "" {
		return err
	}
	return t.Wait.Until(ctx, func() error {
		// Which of the two names serves depends on the direction.
		if err := t.checkServes(ctx, d.Type, d.Successor); err == nil || d.ID == d.Successor {
			return err
		}
		return t.checkServes(ctx, d.Type, d.ID)
	})
}

// keepPlacement keeps Ceph from giving up on an OSD while it is exchanged, and makes sure that the data stays where it is.
func (t *Takeover) keepPlacement(ctx context.Context, d Daemon, exchange func() error) error {
	placement := func() (*model.CrushMap, error) {
		return live.Ask[*model.CrushMap](ctx, t.Ceph, "ceph", "osd", "crush", "dump")
	}
	was, err := placement()
	if err := cmp.Or(err, live.Do(ctx, t.Ceph, "ceph", "osd", "set-group", "noout", d.String())); err != nil {
		return err
	}
	if err := exchange(); err != nil {
		return err
	}
	if err := t.Wait.Until(ctx, func() error { return t.checkServes(ctx, d.Type, d.ID) }); err != nil {
		return err
	}
	is, err := placement()
	if err := cmp.Or(err, live.Do(ctx, t.Ceph, "ceph", "osd", "unset-group", "noout", d.String())); err != nil {
		return err
	}
	if !reflect.DeepEqual(was.Buckets, is.Buckets) || !reflect.DeepEqual(was.Rules, is.Rules) {
		return fmt.Errorf("the CRUSH map changed while %s was replaced, so data may be moving. Find out why before you go on", d)
	}
	return nil
}

// checkSpare returns nil if the cluster is sound, and can do without a daemon.
func (t *Takeover) checkSpare(ctx context.Context, r *Record, d Daemon) error {
	status, err := live.Ask[model.Status](ctx, t.Ceph, "ceph", "status")
	if err := cmp.Or(err, checkSound(&status, len(r.Monitors))); err != nil || d.Type == model.TypeMgr {
		return err
	}
	if d.Type == model.TypeMDS {
		// Ceph's own check refuses while the server is active, although its standby is there to take over.
		return t.checkServers(ctx, r, d)
	}
	err = live.Do(ctx, t.Ceph, "ceph", d.Type, "ok-to-stop", d.ID)
	if _, refused := errors.AsType[*live.Failure](err); refused && r.AllowDowntime {
		return nil
	}
	return err
}

// checkServers returns nil if all other metadata servers serve or stand by, whoever runs them.
func (t *Takeover) checkServers(ctx context.Context, r *Record, except Daemon) error {
	fsmap, err := live.Ask[model.FSMap](ctx, t.Ceph, "ceph", "fs", "dump")
	for _, d := range r.Daemons {
		if err == nil && d.Type == model.TypeMDS && d.ID != except.ID && !fsmap.Serves(d.ID) && !fsmap.Serves(d.Successor) {
			err = fmt.Errorf("%s is not ready to take over", d)
		}
	}
	return err
}

// checkStarted passes on why Keelson's daemon has no pod that runs.
func (t *Takeover) checkStarted(ctx context.Context, r *Record, d Daemon) error {
	var pods corev1.PodList
	cluster := &v1alpha1.StorageCluster{}
	if err := cmp.Or(t.API.List(ctx, &pods, client.InNamespace(v1alpha1.Namespace), r.labelsOf(d)), t.API.Get(ctx, client.ObjectKey{Name: r.Cluster.Name}, cluster)); err != nil {
		return err
	}
	if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return live.IsReady(&pod) }) {
		return nil
	}
	return fmt.Errorf("the new %s.%s has not started; `keelson status %s` says why", d.Type, d.Successor, cluster.Name)
}

// checkServes asks the daemon itself too, since Ceph's maps list one for a while after it has stopped.
func (t *Takeover) checkServes(ctx context.Context, daemonType, id string) error {
	var serves bool
	var err error
	switch daemonType {
	case model.TypeMon:
		monmap, askErr := live.Ask[model.MonMap](ctx, t.Ceph, "ceph", "mon", "dump")
		serves, err = monmap.InQuorum(id), askErr
	case model.TypeMgr:
		stat, askErr := live.Ask[model.MgrStat](ctx, t.Ceph, "ceph", "mgr", "stat")
		if err = askErr; err == nil && stat.Available && stat.Serves(id) {
			// Only the active manager answers.
			return live.Do(ctx, t.Ceph, "timeout", "10", "ceph", "osd", "df")
		}
	case model.TypeMDS:
		fsmap, askErr := live.Ask[model.FSMap](ctx, t.Ceph, "ceph", "fs", "dump")
		serves, err = fsmap.Serves(id), askErr
	case model.TypeOSD:
		osd, askErr := live.Ask[model.OSD](ctx, t.Ceph, "ceph", "osd", "info", id)
		serves, err = osd.Up != 0, askErr
	}
	if err != nil || !serves {
		return cmp.Or(err, fmt.Errorf("%s.%s does not serve yet", daemonType, id))
	}
	return live.Do(ctx, t.Ceph, "timeout", "10", "ceph", "tell", daemonType+"."+id, "version")
}

func (t *Takeover) deleteService(ctx context.Context, service *corev1.Service) error {
	if service == nil {
		return nil
	}
	return client.IgnoreNotFound(t.API.Delete(ctx, service.DeepCopy()))
}

// formerService has the address and the ports of Rook's Service, and leads to Keelson's gateways. A Service can select only
// pods of its own namespace, so Rook's becomes another name for this one.
func formerService(d Daemon, labels map[string]string) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: d.Service.Name},
		Spec:       corev1.ServiceSpec{Selector: labels, ClusterIP: d.Service.Spec.ClusterIP},
	}
	for _, port := range d.Service.Spec.Ports {
		target := driver.PortPlain
		if port.Name == driver.PortSecure {
			target = driver.PortSecure
		}
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: port.Name, Port: port.Port, TargetPort: intstr.FromString(target)})
	}
	return service
}

// drainTime lets requests end that had reached Rook's gateways.
const drainTime = 5 * time.Second

// replaceGateways moves the Service while both sets of gateways run, so that clients keep its name and its address.
func (t *Takeover) replaceGateways(ctx context.Context, r *Record, d Daemon) error {
	if err := t.Wait.Until(ctx, func() error { return t.checkReady(ctx, &v1alpha1.ObjectStore{}, d.Successor) }); err != nil {
		return err
	}
	if d.Service != nil {
		former := formerService(d, r.labelsOf(d))
		if err := t.editService(ctx, d, func(spec *corev1.ServiceSpec) {
			*spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: former.Name + "." + former.Namespace + ".svc." + t.Domain, Ports: spec.Ports}
		}); err != nil {
			return err
		}
		if err := t.Wait.Until(ctx, func() error { return t.create(ctx, former) }); err != nil {
			return err
		}
	}
	if stopped, err := t.isStopped(ctx, d); err != nil {
		return err
	} else if !stopped {
		time.Sleep(drainTime)
	}
	return t.stop(ctx, t.keyOf(d))
}

func (t *Takeover) giveBackGateways(ctx context.Context, d Daemon) error {
	if err := t.restart(ctx, t.keyOf(d)); err != nil || d.Service == nil {
		return err
	}
	if err := t.deleteService(ctx, formerService(d, nil)); err != nil {
		return err
	}
	return t.editService(ctx, d, func(spec *corev1.ServiceSpec) { *spec = d.Service.Spec })
}

func (t *Takeover) editService(ctx context.Context, d Daemon, edit func(*corev1.ServiceSpec)) error {
	return t.Wait.Until(ctx, func() error {
		service := &corev1.Service{}
		if err := t.API.Get(ctx, client.ObjectKeyFromObject(d.Service), service); err != nil {
			return err
		}
		edit(&service.Spec)
		return t.API.Update(ctx, service)
	})
}
