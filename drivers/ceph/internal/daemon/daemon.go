// Package daemon describes what the pods of all of Ceph's daemons share: the command, the probe, the files that the
// helper reads, the defaults that follow from a profile, and the revision that decides when a daemon restarts.
//
// An upgrade of Keelson must restart no daemon, so what goes into a revision must never change.
package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/luks"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// NewPod starts the helper as root, to hand folders to the ceph user, who then runs the daemon.
func NewPod(name, image, command string) corev1.PodSpec {
	return driver.NewPod(name, image, []string{"ceph", command}, "CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID")
}

// Describe describes what all daemons share. The pod only calls the helper; everything else is in the
// files, so that it can change without a restart. A change in restartFor does restart it.
func Describe(c cluster.View, settings launch.Settings, keyring []byte, restartFor ...string) driver.Daemon {
	// The spec's amounts take precedence over those of its profile.
	resources := c.Resources(settings.Type, model.Requests(c.Spec.Profile, settings.Type))
	network := networkOf(&c.Spec, settings.Type)
	network.Legacy = c.Legacy
	settings.Format, settings.Cluster, settings.FSID, settings.Network = max(settings.Format, launch.Format), c.Name, c.Identity.ID, network
	settings.Args = append(defaultsOf(settings.Type, resources), settings.Args...)
	// The settings are plain data, which always encodes.
	encoded, _ := json.Marshal(settings)

	pod := NewPod(settings.Type, c.Release.ImageFor(settings.Type), "start")
	pod.HostNetwork = c.Spec.Network.Mode != v1alpha1.PodNetwork
	main := &pod.Containers[0]
	main.Resources = resources
	addresses := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIPs"}}
	main.Env = []corev1.EnvVar{{Name: launch.EnvAddresses, ValueFrom: addresses}}
	main.LivenessProbe = &corev1.Probe{
		ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{driver.Helper, "ceph", "alive"}}},
		InitialDelaySeconds: 30, PeriodSeconds: 30, TimeoutSeconds: 25, FailureThreshold: 6,
	}
	if c.Restarts > 0 {
		restartFor = append(restartFor, strconv.Itoa(c.Restarts))
	}
	restartFor = slices.Concat(restartFor, c.Release.StartOnly(settings.Type, settings.ID),
		[]string{network.Public, network.Cluster, strconv.FormatBool(network.Encrypt)})
	files := map[string][]byte{
		launch.PlanFile: encoded, launch.ConfFile: cephx.Conf(c.Identity.ID, c.Monitors), launch.KeyringFile: keyring,
	}
	return driver.Daemon{Type: settings.Type, ID: settings.ID, Pod: pod, Files: files, Revision: Revision(restartFor...)}
}

// GiveCrashKey lets daemons report their crashes, once auth.Keys.EnsureCrashKey has made the key. It is no reason for
// a restart.
func GiveCrashKey(ctx context.Context, c cluster.View, daemons ...driver.Daemon) error {
	key, err := c.Keys.Issued(ctx, launch.CrashEntity)
	if err != nil {
		return err
	}
	for _, daemon := range daemons {
		daemon.Files[launch.CrashKeyringFile] = cephx.Keyring(key)
	}
	return nil
}

// MountVolume gives a pod the volume of a device on a claim. Only unlocking it needs privileges.
func MountVolume(pod *corev1.PodSpec, device v1alpha1.Device) {
	if driver.MountClaim(pod, device.Claim, launch.VolumePath(device.Claim)); device.Encrypted {
		driver.MakePrivileged(pod)
	}
}

// GiveDiskKeys gives a pod the passphrases of those devices that are encrypted.
func GiveDiskKeys(c cluster.View, files map[string][]byte, devices ...v1alpha1.Device) error {
	keys := launch.DiskKeys{}
	for _, device := range devices {
		if !device.Encrypted {
			continue
		}
		if len(c.DiskKeys) == 0 {
			return kit.Waiting("DiskKeyMissing", "%s is encrypted, and waits for the key in the Secret that spec.encryption names", device.Name())
		}
		for _, key := range c.DiskKeys {
			keys[device.ID] = append(keys[device.ID], luks.Key{ID: key.ID(), Passphrase: key.Passphrase(device.ID)})
		}
	}
	if len(keys) == 0 {
		return nil
	}
	var err error
	files[launch.DiskKeysFile], err = json.Marshal(keys)
	return err
}

// Revision changes with any of its parts, and gives none away. Changing how it or they are made would
// restart every daemon when Keelson is upgraded.
func Revision(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// networkOf gives each type of daemon only the networks that it listens on.
func networkOf(spec *v1alpha1.StorageClusterSpec, daemonType string) launch.Network {
	list := func(cidrs []v1alpha1.CIDR) string {
		var texts []string
		for _, cidr := range cidrs {
			texts = append(texts, string(cidr))
		}
		return strings.Join(slices.Sorted(slices.Values(texts)), ",")
	}
	network := launch.Network{IPv6: spec.Network.Family == corev1.IPv6Protocol, Encrypt: spec.Ceph.EncryptInTransit}
	if daemonType != model.TypeMon && daemonType != model.TypeRGW && daemonType != model.TypeRBDMirror {
		network.Public = list(spec.Network.PublicCIDRs)
	}
	if daemonType == model.TypeOSD {
		network.Cluster = list(spec.Network.ClusterCIDRs)
	}
	return network
}

// Standing is the standing of a daemon about which Ceph could be asked.
func Standing(serving bool) driver.Standing {
	if serving {
		return driver.Serving
	}
	return driver.Down
}

// memoryTarget is what a daemon should aim to use: its request, but with room below its limit, since
// Ceph keeps to a target only roughly.
func memoryTarget(resources corev1.ResourceRequirements) int64 {
	target := resources.Requests.Memory().Value()
	if limit := resources.Limits.Memory().Value(); limit > 0 {
		target = min(target, limit/5*4)
	}
	return target
}

// defaultsOf returns the arguments that change a daemon's defaults. Settings in Ceph's own database
// still override them.
func defaultsOf(daemonType string, resources corev1.ResourceRequirements) []string {
	target := memoryTarget(resources)
	var settings []string
	switch daemonType {
	case model.TypeMon:
		settings = []string{
			"auth-allow-insecure-global-id-reclaim=false",
			fmt.Sprint("mon-memory-target=", max(target, 256<<20)),
			// The store shares the node's root filesystem, which is commonly fuller than Ceph's 70%.
			"mon-data-avail-warn=10",
			// One replica needs allowNoRedundancy, and the Pool's status then says what that means.
			"mon-allow-pool-size-one=true", "mon-warn-on-pool-no-redundancy=false",
			// The others each cost seconds of a manager's start and serve nothing that Keelson runs.
			"mgr-initial-modules=iostat prometheus",
		}
	case model.TypeMgr:
		// Every pool has its own size, so the default size says nothing about how many OSDs there should be.
		settings = []string{"mon-warn-on-too-few-osds=false"}
	case model.TypeMDS:
		// A server uses about half as much again as its cache.
		settings = []string{fmt.Sprint("mds-cache-memory-limit=", target/3*2)}
	case model.TypeRGW:
		settings = []string{
			// A request in progress can hold 16 MiB, but most hold far less.
			fmt.Sprint("rgw-thread-pool-size=", min(max(target>>22, 32), 512)),
			// Each gateway counts only its own writes between two looks at a bucket's size, by default ten minutes apart.
			"rgw-bucket-quota-ttl=5",
			// Most stores have no other zone to copy from.
			"rgw-run-sync-thread=false",
		}
	case model.TypeOSD:
		settings = []string{
			// Ceph refuses a lower target.
			fmt.Sprint("osd-memory-target=", max(target, 896<<20)),
			// The operator places an OSD once. Doing so at each start would undo an administrator's edits.
			"osd-crush-update-on-start=false", "osd-class-update-on-start=false",
			// It reports only when it is full, or a peer is silent.
			"osd-mon-report-interval=1",
		}
	}
	settings = append(settings, "mon-client-ping-interval="+model.MonitorPingSeconds, "mon-client-ping-timeout="+model.MonitorLostSeconds)
	for i, setting := range settings {
		settings[i] = "--default-" + setting
	}
	return settings
}
