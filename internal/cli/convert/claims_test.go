package convert

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

const (
	gp3       = "{spec: {storageClassName: gp3, resources: {requests: {storage: 1Ti}}}}"
	threeOSDs = "count: 3, portable: true, volumeClaimTemplates: [" + gp3 + "]"
)

func setsOf(sets ...string) string {
	return "storageClassDeviceSets: [{" + strings.Join(sets, "}, {") + "}]"
}

func oneOf(key, values string) string {
	return "{key: " + key + ", operator: In, values: [" + values + "]}"
}

// affinity returns a further field, whose required affinity has these alternative terms.
func affinity(field string, terms ...string) string {
	return ", " + field + ": {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
		strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}"
}

func TestClaims(t *testing.T) {
	const (
		claims    = "claims: {storageClass: gp3, size: 1Ti, count: 1, maxNodes: 3}"
		plain     = "{" + claims + "}"
		poolA     = "{nodeSelector: {matchLabels: {pool: a}}, " + claims + "}"
		sdb       = "disks: {paths: [/dev/sdb]}"
		notInA    = "{key: pool, operator: NotIn, values: [a]}"
		templates = "volumeClaimTemplates: [" + gp3 + ", " + gp3 + "]"
	)
	inA := threeOSDs + affinity("placement", oneOf("pool", "a"))
	selecting := func(expression string) string {
		return "{nodeSelector: {matchExpressions: [" + expression + "]}, " + claims + "}"
	}
	monitors := func(class, size string) string {
		return "mon: {volumeClaimTemplate: {spec: {storageClassName: " + class + ", resources: {requests: {storage: " + size + "}}}}}"
	}
	// Without decide, the count must be all that needs a decision.
	for name, c := range map[string]struct{ storage, spec, more, want, decide string }{
		"a set":                   {storage: setsOf(threeOSDs), spec: "mon: {count: 3}", more: poolWith("deviceClass: ssd"), want: plain},
		"every node and no disks": {storage: "useAllNodes: true, " + setsOf(threeOSDs), want: plain},
		"encrypted":               {storage: setsOf(threeOSDs + ", encrypted: true"), want: "{encrypted: true, " + claims + "}", decide: "create the Secret it-disk-key"},
		"the disks' encryption":   {storage: "config: {encryptedDevice: 'true'}, " + setsOf(threeOSDs), want: plain, decide: "does not encrypt the volumes"},
		"a lone template is data": {storage: setsOf(strings.Replace(threeOSDs, "{spec", "{metadata: {name: wal}, spec", 1)), want: plain},
		"a metadata template":     {storage: setsOf(strings.Replace(threeOSDs, "[", "[{metadata: {name: metadata}}, ", 1)), want: plain, decide: "on its data volume"},
		"not portable":            {storage: setsOf(strings.Replace(threeOSDs, "true", "false", 1)), want: plain, decide: "on their first nodes"},
		"a static class": {
			storage: setsOf(threeOSDs), want: plain, decide: "provisions nothing",
			more: "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp3}, provisioner: kubernetes.io/no-provisioner}\n",
		},
		"alternative values":      {storage: setsOf(threeOSDs + affinity("placement", oneOf("pool", "b"), oneOf("pool", "a"))), want: selecting(oneOf("pool", "a, b"))},
		"one affinity twice":      {storage: setsOf(inA + affinity("preparePlacement", oneOf("pool", "a"))), want: poolA},
		"the affinity of any OSD": {storage: setsOf(threeOSDs), spec: "placement: {" + affinity("osd", oneOf("pool", "a"))[2:] + "}", want: plain, decide: "applies it to every OSD"},
		"host names": {
			storage: setsOf(threeOSDs + affinity("placement", oneOf("kubernetes.io/hostname", "a, b"))), more: poolWith("failureDomain: osd"),
			want: "{nodeSelector: {matchExpressions: [" + oneOf("kubernetes.io/hostname", "a, b") + "]}, claims: {storageClass: gp3, size: 1Ti, count: 2, maxNodes: 2}}",
		},
		"like sets":             {storage: setsOf(threeOSDs, threeOSDs), want: strings.Replace(plain, "maxNodes: 3", "maxNodes: 6", 1)},
		"sets on other nodes":   {storage: setsOf(inA, threeOSDs+affinity("placement", notInA)), want: poolA + ", " + selecting(notInA)},
		"the narrower set":      {storage: setsOf(threeOSDs, inA), want: poolA + ", " + plain, decide: "also suits storageClassDeviceSets[1]"},
		"fewer values":          {storage: setsOf(threeOSDs+affinity("placement", oneOf("pool", "a, b")), inA), want: poolA + ", " + selecting(oneOf("pool", "a, b")), decide: "also suits"},
		"listed disks":          {storage: "nodes: [{name: a, devices: [{name: sdb}]}, {name: b}], " + setsOf(threeOSDs), want: "{nodes: [a], " + sdb + "}, " + plain, decide: "listed nodes"},
		"every node's disks":    {storage: "useAllNodes: true, devices: [{name: sdb}], " + setsOf(inA), want: poolA + ", {" + sdb + "}", decide: "are not used"},
		"monitors alike":        {storage: setsOf(threeOSDs), spec: monitors("gp3", "10Gi"), want: plain},
		"monitors' own class":   {storage: setsOf(threeOSDs), spec: monitors("io2", "10Gi"), want: plain, decide: "another class"},
		"larger monitors":       {storage: setsOf(threeOSDs), spec: monitors("gp3", "50Gi"), want: plain, decide: "larger size"},
		"only monitors":         {storage: "useAllNodes: true, devices: [{name: sdb}]", spec: monitors("gp3", "10Gi"), want: "{" + sdb + "}", decide: "under dataDir"},
		"monitors' own nodes":   {storage: setsOf(inA), spec: monitors("gp3", "10Gi") + ", placement: {" + affinity("mon", notInA)[2:] + "}", want: poolA, decide: "under dataDir"},
		"templates beside disk": {storage: "useAllNodes: true, devices: [{name: sdb}], " + templates, want: "{" + sdb + "}", decide: "Rook makes no OSD"},
		"templates beside sets": {storage: "useAllNodes: true, " + templates + ", " + setsOf(threeOSDs), want: plain, decide: "Rook makes no OSD"},
		"the nodes' templates": {
			storage: "nodes: [{name: a}, {name: b}], config: {deviceClass: cold}, " + templates, decide: "although Rook makes none",
			want: "{nodes: [a, b], deviceClass: cold, claims: {storageClass: gp3, size: 1Ti, count: 2}}",
		},
		"a node's encrypted templates": {
			storage: "nodes: [{name: a, config: {encryptedDevice: 'true'}, " + templates + "}]", decide: "create the Secret it-disk-key",
			want: "{nodes: [a], encrypted: true, claims: {storageClass: gp3, size: 1Ti, count: 2}}",
		},
	} {
		options := defaults
		options.Image = "ceph"
		result, _ := convertText(t, rook("CephCluster", "storage: {"+c.storage+"}, "+c.spec)+c.more, options)
		if len(result.Objects) == 0 {
			t.Errorf("%s is refused: %v", name, result.Notes)
			continue
		}
		var want []v1alpha1.Storage
		must(t, yaml.UnmarshalStrict([]byte("["+c.want+"]"), &want))
		spec := result.Objects[0].(*v1alpha1.StorageCluster).Spec
		if diff := cmp.Diff(want, spec.Storage); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if (spec.Encryption != nil) != strings.Contains(c.want, "encrypted: true") {
			t.Errorf("%s: encryption is %v", name, spec.Encryption)
		}
		if decided := slices.ContainsFunc(result.Notes, func(n input.Note) bool {
			return n.Weight == input.Decision && n.Object == "CephCluster it" && !strings.HasSuffix(n.Field, "].count") && strings.Contains(n.Text, c.decide)
		}); decided != (c.decide != "") {
			t.Errorf("%s: want a decision with %q; got %v", name, c.decide, result.Notes)
		}
	}
}
