// Package rgw runs ObjectStores: their pools, the key and the pods of their gateways (radosgw), and their buckets.
//
// A gateway writes its store's zone and the operator's S3 user when it starts (see package launch). The operator then
// manages buckets over HTTP, through package gateway. Each Bucket has a gateway user of its own, and that user's name,
// which the gateway keeps as the bucket's owner, is the only record of which Bucket a bucket belongs to.
package rgw

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// Entity holds the key of a store's gateways.
func Entity(store string) string { return "client." + model.TypeRGW + "." + store }

// Ensure makes a store's pools and its gateways' key, or brings them in line with its spec. A store that exists gets
// its key even while a change of its layout is refused.
func Ensure(ctx context.Context, c cluster.Handle, pools *pool.Pools, store *v1alpha1.ObjectStore) error {
	layoutErr := pools.Ensure(ctx, c.Ceph, pool.OfStore(store))
	set, err := pool.Find(ctx, c.Ceph.Reader, pool.OfStore(store))
	if err != nil {
		return cmp.Or(layoutErr, err)
	}
	// The key reaches the store's own pools, and can make no other.
	names := set.Names()
	if zone := string(store.Spec.Existing); zone != "" {
		if names, err = poolsOfZone(ctx, c.View, zone); err != nil {
			return err
		}
	}
	_, err = c.Keys.Ensure(ctx, Entity(store.Name), cephx.Caps{Mon: "allow r", OSD: "allow rwx pool=" + strings.Join(names, ", allow rwx pool=")})
	return errors.Join(layoutErr, err, c.Keys.EnsureCrashKey(ctx))
}

// rootPool holds the zones that Keelson did not make.
const rootPool = ".rgw.root"

// poolsOfZone goes by the names that radosgw gives to a zone's pools.
func poolsOfZone(ctx context.Context, c cluster.View, zone string) ([]string, error) {
	osdmap, err := c.Ceph.OSDMap(ctx)
	if err != nil {
		return nil, err
	}
	names := []string{rootPool}
	for _, p := range osdmap.Pools {
		if strings.HasPrefix(p.Name, zone+".rgw.") {
			names = append(names, p.Name)
		}
	}
	for _, needed := range []string{"control", "meta", "log", "buckets.non-ec"} {
		if name := zone + ".rgw." + needed; !slices.Contains(names, name) {
			return nil, kit.Stalled("NotFound", "Ceph has no pool %s, which the zone's gateways need and Keelson does not make. "+
				"Make it with the application rgw", name)
		}
	}
	return names, nil
}

// Release revokes the gateways' key and, if the deletion policy says so, erases the store.
func Release(ctx context.Context, c cluster.Handle, pools *pool.Pools, store *v1alpha1.ObjectStore) error {
	err := c.Keys.Revoke(ctx, Entity(store.Name))
	return errors.Join(err, pools.Release(ctx, c.Ceph, pool.OfStore(store), store.Spec.DeletionPolicy))
}

// derive returns a secret that follows from the cluster's first key, and so needs no place of its own.
func derive(c cluster.View, purpose string) ([]byte, error) {
	root, err := c.Keys.Secret()
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, []byte(root))
	mac.Write([]byte(purpose))
	return mac.Sum(nil), nil
}

// adminOf returns the operator's S3 key.
func adminOf(c cluster.View, store *v1alpha1.ObjectStore) (gateway.Key, error) {
	secret, err := derive(c, "gateway admin "+store.Name)
	return gateway.Key{User: launch.GatewayAdmin, Access: launch.GatewayAdmin, Secret: hex.EncodeToString(secret)}, err
}

// AdminCertificate returns the certificate with which a store's gateways serve the operator.
func AdminCertificate(c cluster.View, store *v1alpha1.ObjectStore) (gateway.Certificate, error) {
	secret, err := derive(c, "gateway certificate "+store.Name)
	if err != nil {
		return gateway.Certificate{}, err
	}
	return gateway.NewCertificate(secret)
}

const (
	// On any other ports, the gateway would put its own into the URLs that it gives Swift clients.
	plainPort  = 80
	securePort = 443
	adminPort  = 7443
	// drainSeconds is how long a gateway goes on serving after its Service has been told that it will stop.
	drainSeconds = 5
)

// frontends gives the operator a frontend of its own, because one frontend has one certificate.
//
// It turns off Nagle's algorithm. The gateway writes an answer in pieces, and on a connection that is used
// again, the second would wait 40 ms for the client's delayed acknowledgement of the first.
func frontends(secure bool) string {
	options := fmt.Sprint("beast tcp_nodelay=1 port=", plainPort)
	if secure {
		options += fmt.Sprintf(" ssl_port=%d ssl_certificate=%s", securePort, launch.CertificatePath)
	}
	return options + fmt.Sprintf(", beast tcp_nodelay=1 ssl_port=%d ssl_certificate=%s", adminPort, launch.AdminCertificatePath)
}

// hostArgs turn on host-style addresses. A gateway that has any host name takes every other for the name of a bucket, so
// they include the Service's.
func hostArgs(store *v1alpha1.ObjectStore) []string {
	if len(store.Spec.Hostnames) == 0 {
		return nil
	}
	names := slices.Concat(store.Spec.Hostnames, store.ServiceNames())
	if published, err := url.Parse(store.Status.SecureEndpoint); err == nil && store.Spec.TLS != nil {
		// This one comes from the administrator's certificate.
		if host := published.Hostname(); host != "" && !slices.Contains(names, host) {
			names = append(names, host)
		}
	}
	return []string{
		"--rgw-dns-name=" + strings.Join(names, ","), "--rgw-dns-s3website-name=" + store.WebsiteHost(), "--rgw-enable-static-website=true",
	}
}

// Daemon describes a store's gateways. certificate is nil if the store has no TLS.
func Daemon(ctx context.Context, c cluster.View, store *v1alpha1.ObjectStore, certificate []byte, links Links) (driver.Daemon, error) {
	added, linkErr := links.additionsFor(ctx, c, store)
	pools, poolErr := pool.Locate(ctx, c.Ceph, pool.OfStore(store))
	key, keyErr := c.Keys.Issued(ctx, Entity(store.Name))
	admin, adminErr := adminOf(c, store)
	adminCertificate, certificateErr := AdminCertificate(c, store)
	if err := cmp.Or(poolErr, keyErr, adminErr, certificateErr, linkErr); err != nil {
		return driver.Daemon{}, err
	}
	apis := "s3,admin,iam"
	if store.Spec.Swift {
		apis += ",swift,swift_auth"
	}
	hosts := hostArgs(store)
	if len(hosts) > 0 {
		apis += ",s3website"
	}
	c.Cluster = c.With(store.Spec.DaemonOptions, model.TypeRGW)
	settings := launch.Settings{
		Type: model.TypeRGW, ID: store.Name,
		Gateway: &launch.Gateway{
			DataPool: pools.Data, MetaPool: pools.Meta, Zone: string(store.Spec.Existing), Replicated: store.Spec.Replication != nil, Realm: added.realm,
		},
		Args: append([]string{
			"--rgw-frontends=" + frontends(certificate != nil), "--rgw-enable-apis=" + apis, "--rgw-admin-entry=" + gateway.AdminEntry,
		}, hosts...),
	}
	if len(added.restartFor) > 0 {
		settings.Format = launch.FormatOfLinks
	}
	gateways := daemon.Describe(c, settings, cephx.Keyring(key),
		slices.Concat([]string{key.Key, apis, string(certificate), string(adminCertificate.PEM)}, hosts, added.restartFor)...)
	maps.Copy(gateways.Files, added.files)
	gateways.Files[launch.AdminCertificateFile] = adminCertificate.PEM
	gateways.Files[launch.KeyFile] = []byte(admin.Secret)
	if certificate != nil {
		gateways.Files[launch.CertificateFile] = certificate
	}
	gateways.Replicas = max(store.Spec.Instances, 1)

	gateways.Pod.HostNetwork = false
	main := &gateways.Pod.Containers[0]
	main.SecurityContext.Capabilities.Add = append(main.SecurityContext.Capabilities.Add, "NET_BIND_SERVICE")
	main.Ports = []corev1.ContainerPort{
		{Name: driver.PortPlain, ContainerPort: plainPort}, {Name: driver.PortAdmin, ContainerPort: adminPort},
	}
	if certificate != nil {
		main.Ports = append(main.Ports, corev1.ContainerPort{Name: driver.PortSecure, ContainerPort: securePort})
	}
	// The port opens before the gateway serves. An anonymous request is answered without asking the OSDs.
	answers := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/", Port: intstr.FromInt32(plainPort)}}
	main.StartupProbe = &corev1.Probe{ProbeHandler: answers, PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 900}
	main.ReadinessProbe = &corev1.Probe{ProbeHandler: answers, PeriodSeconds: 10, TimeoutSeconds: 5}
	// A gateway stores nothing, and no long command keeps it from answering, so one that hangs is restarted early.
	alive := main.LivenessProbe
	alive.InitialDelaySeconds, alive.PeriodSeconds, alive.TimeoutSeconds, alive.FailureThreshold = 0, 10, 12, 2
	alive.TerminationGracePeriodSeconds = new(int64(1))
	main.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: drainSeconds}}}
	if added.realm != nil {
		gateways.Pod.Containers = append(gateways.Pod.Containers, relayContainer(main.Image))
	}
	return gateways, daemon.GiveCrashKey(ctx, c, gateways)
}
