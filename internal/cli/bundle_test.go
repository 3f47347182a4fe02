//go:build apiserver

package cli_test

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

func TestReportHoldsNoSecret(t *testing.T) {
	server, cluster := connect(t), newCluster("main")
	cluster.Spec.Ceph.Config = map[string]v1alpha1.CephSection{"client": {"rgw ldap secret": "hush-setting", "key": "hush", "debug_ms": "1/5"}}
	cluster.Spec.Parameters = map[string]v1alpha1.MetadataValue{"anything": "hush-parameter"}
	kit.SetCondition(cluster, v1alpha1.ConditionNotice, true, "Careless", "It quotes hush-setting, hush-nested and hush-key")
	server.Create(t, cluster)
	secret := &corev1.Secret{ObjectMeta: inNamespace(t, server, "pool.fast"), Data: map[string][]byte{"key": []byte("hush-key"), "other": []byte(`{"state":{"key":"hush-nested"}}`)}}
	secret.Labels = map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}
	server.Create(t, secret)

	path := filepath.Join(t.TempDir(), "bundle.tar.gz")
	run(t, nil, "report", path).prints("Wrote " + path)
	run(t, nil, "report", path).fails("file exists")
	file, err := os.ReadFile(path)
	must(t, err)
	for archive, wanted := range map[string]string{
		string(file): "name: pool.fast",
		run(t, nil, "report", "-", "--as", "admin", "--as-group", "system:masters").prints().out: "debug_ms: 1/5",
	} {
		plain, err := gzip.NewReader(strings.NewReader(archive))
		must(t, err)
		text, err := io.ReadAll(plain)
		must(t, err)
		result{t: t, out: string(text)}.prints(wanted, "format: 1", "It quotes REDACTED, REDACTED and REDACTED", "no Ceph monitor running").omits("hush")
	}
}
