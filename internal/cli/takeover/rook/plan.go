package rook

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/kit"
)

// Proposal is what a takeover would do. It is stored when one begins, and holds no key.
type Proposal struct {
	Cluster     *v1alpha1.StorageCluster `json:"cluster"`
	Pools       []*v1alpha1.Pool         `json:"pools,omitempty"`
	Filesystems []*v1alpha1.Filesystem   `json:"filesystems,omitempty"`
	Stores      []*v1alpha1.ObjectStore  `json:"stores,omitempty"`
	// Classes are the further StorageClasses of a Pool or Filesystem, which gives only one itself.
	Classes []*storagev1.StorageClass `json:"classes,omitempty"`
	// OldClasses names all of Rook's classes of volumes that Keelson's replace.
	OldClasses []string `json:"oldClasses,omitempty"`
	// Certificates holds, by the name of a Secret that a store needs, the name of Rook's.
	Certificates map[string]string `json:"certificates,omitempty"`

	// Daemons are in the order in which they are replaced.
	Daemons  []Daemon                 `json:"daemons"`
	Monitors []model.InheritedMonitor `json:"monitors"`
	// NamesUsed counts the names of monitors, and Legacy is true if those listen for msgr1.
	NamesUsed int  `json:"namesUsed"`
	Legacy    bool `json:"legacy,omitempty"`

	// Kept says what goes on working without an object of Keelson's.
	Kept []string `json:"kept,omitempty"`
	// Losses are what would not be carried over, and Obstacles what must change first.
	Losses    []string `json:"losses,omitempty"`
	Obstacles []string `json:"obstacles,omitempty"`
}

// Daemon is one of Rook's Deployments.
type Daemon struct {
	Type       string `json:"type"`
	Deployment string `json:"deployment"`
	// ID is Rook's, such as myfs-a. Successor is the ID of Keelson's daemon that takes its place, if one does.
	ID        string `json:"id"`
	Successor string `json:"successor,omitempty"`
	Node      string `json:"node"`
	// Service leads to a gateway, or to a monitor on the pod network.
	Service *corev1.Service `json:"service,omitempty"`
	// Labels is set for an OSD whose devices must be labelled before Keelson can start it.
	Labels *model.InheritedOSD `json:"labels,omitempty"`
}

func (d Daemon) String() string { return d.Type + "." + d.ID }

// objects lists Keelson's own, the cluster first.
func (p *Proposal) objects() []manifests.Object {
	objects := []manifests.Object{p.Cluster}
	for _, pool := range p.Pools {
		objects = append(objects, pool)
	}
	for _, fs := range p.Filesystems {
		objects = append(objects, fs)
	}
	for _, store := range p.Stores {
		objects = append(objects, store)
	}
	return objects
}

// Manifests lists all that belongs in Git.
func (p *Proposal) Manifests() []manifests.Object {
	if p.Cluster == nil {
		return nil
	}
	objects := p.objects()
	for _, class := range p.Classes {
		objects = append(objects, class)
	}
	return objects
}

func (p *Proposal) loss(format string, args ...any) {
	p.Losses = append(p.Losses, fmt.Sprintf(format, args...))
}

// decide makes the plan, and reads nothing more.
func decide(ctx context.Context, s *survey, allowDowntime bool) *Proposal {
	p := &Proposal{}
	if flag(&s.ofKind("CephCluster")[0], "spec", "external", "enable") {
		p.obstacle("Rook does not run this Ceph, so there is nothing to take over. `keelson convert` gives the manifests for using it")
		return p
	}
	p.checkResources(s)
	p.checkCeph(&s.ceph, allowDowntime)
	if !p.checkClaims(&s.ofKind("CephCluster")[0]) {
		return p
	}
	if p.convert(ctx, s); p.Cluster == nil {
		return p
	}
	p.planPools(s)
	p.planUsers(s)
	p.planManagers(s)
	p.planGateways(s)
	p.planMetadataServers(s)
	p.planOSDs(s)
	p.planMonitors(s)
	p.chooseProfile(s)
	p.checkAgents(s)
	p.checkNames(s)
	return p
}

// planUsers names the objects that stand for a key, which stays valid and in its Secret.
func (p *Proposal) planUsers(s *survey) {
	for _, kind := range []string{"CephClient", "CephObjectStoreUser", "ObjectBucketClaim"} {
		var names []string
		for _, r := range s.resources {
			if r.GetKind() == kind {
				names = append(names, r.GetNamespace()+"/"+r.GetName())
			}
		}
		if len(names) > 0 {
			p.Kept = append(p.Kept, fmt.Sprintf("The key and the Secret of the %s %s, as they are", kind, kit.Names(names)))
			p.loss("No new %s can be made. Keelson has ClientKey, Bucket and BucketAccess for that", kind)
		}
	}
}

const daemonID = "ceph_daemon_id"

// add notes a daemon, which must be running.
func (p *Proposal) add(s *survey, daemonType string, d *appsv1.Deployment, successor string) *Daemon {
	daemon := Daemon{Type: daemonType, Deployment: d.Name, ID: d.Labels[daemonID], Successor: successor, Node: s.nodeOf(d)}
	if daemon.Node == "" {
		p.obstacle("Rook's %s has no pod that is ready", d.Name)
	}
	if image := d.Spec.Template.Spec.Containers[0].Image; image != p.Cluster.Spec.Image {
		p.obstacle("Rook's %s runs %s, and not the cluster's image. Let Rook finish its upgrade", d.Name, image)
	}
	p.Daemons = append(p.Daemons, daemon)
	return &p.Daemons[len(p.Daemons)-1]
}

func (p *Proposal) planManagers(s *survey) {
	for _, d := range s.daemons(model.TypeMgr) {
		successor := d.Labels[daemonID]
		if successor != model.Letters(0) && successor != model.Letters(1) {
			successor = ""
		}
		p.add(s, model.TypeMgr, &d, successor)
	}
}

func (p *Proposal) planMetadataServers(s *survey) {
	for _, fs := range p.Filesystems {
		for _, d := range s.daemons(model.TypeMDS) {
			if d.Labels["rook_file_system"] == string(fs.Spec.Existing) {
				p.add(s, model.TypeMDS, &d, fs.Name+strings.TrimPrefix(d.Labels[daemonID], string(fs.Spec.Existing)))
			}
		}
	}
}

// usualGatewaySettings are those that Rook gives every gateway.
var usualGatewaySettings = []string{
	"rgw_enable_usage_log", "rgw_log_nonexistent_bucket", "rgw_log_object_name_utc", "rgw_run_sync_thread", "rgw_zone", "rgw_zonegroup",
}

// gatewayEntity names the key of the gateways in one of Rook's Deployments.
func gatewayEntity(deployment string) string {
	return "client.rgw." + strings.ReplaceAll(strings.TrimPrefix(deployment, "rook-ceph-rgw-"), "-", ".")
}

func (p *Proposal) planGateways(s *survey) {
	for _, store := range p.Stores {
		zone := string(store.Spec.Existing)
		for _, d := range s.daemons(model.TypeRGW) {
			if d.Labels["rook_object_store"] != zone {
				continue
			}
			daemon := p.add(s, model.TypeRGW, &d, store.Name)
			daemon.Service = s.service("rook-ceph-rgw-" + zone)
			for _, setting := range s.ceph.settings {
				if setting.Section == gatewayEntity(d.Name) && !slices.Contains(usualGatewaySettings, setting.Name) {
					p.loss("Only Rook's gateways have the setting %s. Put it in the StorageCluster, under spec.ceph.config and client.rgw.%s", setting.Name, store.Name)
				}
			}
			for _, other := range s.services {
				if daemon.Service != nil && other.Name != daemon.Service.Name && selects(other.Spec.Selector, d.Spec.Template.Labels) {
					p.loss("The Service %s leads to Rook's gateways, and will lead nowhere. Give the ObjectStore %s its type in spec.service", other.Name, store.Name)
				}
			}
		}
		for _, ingress := range s.ingresses {
			if strings.Contains(ingress.Spec.String(), "Name:rook-ceph-rgw-"+zone+",") {
				p.loss("The Ingress %s will lead to a Service of the type ExternalName, which not every controller follows. "+
					"Make one in %s for the Service %s", ingress.Name, v1alpha1.Namespace, store.Name)
			}
		}
	}
}

func (s *survey) service(name string) *corev1.Service {
	return model.Find(s.services, func(service *corev1.Service) bool { return service.Name == name })
}

// planMonitors trusts Ceph's map for the addresses.
func (p *Proposal) planMonitors(s *survey) {
	deployments := s.daemons(model.TypeMon)
	last, _ := strconv.Atoi(s.endpoints.Data["maxMonId"])
	p.NamesUsed = max(last+1, len(deployments))
	for _, entry := range s.ceph.monmap.Mons {
		d := model.Find(deployments, func(d *appsv1.Deployment) bool { return d.Labels[daemonID] == entry.Name })
		if d == nil {
			p.obstacle("Rook does not run mon.%s", entry.Name)
			continue
		}
		daemon := p.add(s, model.TypeMon, d, entry.Name)
		monitor := model.InheritedMonitor{Name: entry.Name, Node: daemon.Node, Address: entry.Address()}
		p.Legacy = p.Legacy || len(entry.Addresses.Vector) > 1
		for _, volume := range d.Spec.Template.Spec.Volumes {
			if volume.Name == "ceph-daemon-data" && volume.HostPath != nil {
				monitor.Store = volume.HostPath.Path
			}
		}
		host, port, _ := net.SplitHostPort(monitor.Address)
		onPodNetwork := p.Cluster.Spec.Network.Mode == v1alpha1.PodNetwork
		if onPodNetwork {
			daemon.Service = s.service(d.Name)
		}
		switch {
		case monitor.Store == "":
			p.obstacle("%s is on a PersistentVolumeClaim, and Keelson takes over only monitors on their nodes' own disks", daemon)
		case port != strconv.Itoa(model.MonitorPort):
			p.obstacle("%s does not listen for msgr2 on the port %d", daemon, model.MonitorPort)
		case onPodNetwork == d.Spec.Template.Spec.HostNetwork || (onPodNetwork && (daemon.Service == nil || daemon.Service.Spec.ClusterIP != host)):
			p.obstacle("%s is not on the network that the CephCluster names. Have Rook fail it over first", daemon)
		case slices.ContainsFunc(p.Monitors, func(other model.InheritedMonitor) bool { return other.Node == monitor.Node }):
			p.obstacle("%s shares %s with another monitor, and each of Keelson's has a node of its own. Lower mon.count, or spread them", daemon, monitor.Node)
		}
		p.Monitors = append(p.Monitors, monitor)
	}
	if !model.IsKey(string(s.keys.Data["mon-secret"])) || !model.IsKey(adminKey(&s.keys)) {
		p.obstacle("The Secret rook-ceph-mon lacks the monitors' or the administrator's key")
	}
}

func adminKey(keys *corev1.Secret) string {
	return cmp.Or(string(keys.Data["ceph-secret"]), string(keys.Data["admin-secret"]))
}

// chooseProfile takes the small one if some node could not grant the standard one's requests. Rook makes none by default.
func (p *Proposal) chooseProfile(s *survey) {
	for _, node := range s.nodes {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			// Half of a node is left to its other pods.
			left := node.Status.Allocatable[name]
			left.SetMilli(left.MilliValue() / 2)
			for _, d := range p.Daemons {
				if d.Node == node.Name {
					left.Sub(model.Requests(v1alpha1.ProfileStandard, d.Type)[name])
				}
			}
			if left.Sign() < 0 {
				p.Cluster.Spec.Profile = v1alpha1.ProfileSmall
			}
		}
	}
}
