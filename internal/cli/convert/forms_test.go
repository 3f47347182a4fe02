package convert

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

func TestValuesMeanTheSameWhereverTheyAre(t *testing.T) {
	const values = "{cephClusterSpec: {storage: {deviceFilter: ^vdc}, labels: {all: {a.b/c: d}}}, cephObjectStores: []}"
	_, want := convertText(t, values, defaults)
	for _, text := range []string{
		"rook-ceph-cluster: " + values,
		application("valuesObject: " + values),
		application("values: '" + values + "'"),
		application("values: 'clusterName: ignored', valuesObject: " + values),
		application(`parameters: [{name: cephClusterSpec.storage.deviceFilter, value: ^vdc}, {name: 'cephClusterSpec.labels.all.a\.b/c', value: d}, {name: cephObjectStores, value: "{}"}]`),
		object("argoproj.io/v1alpha1", "Application", "sources: [{ref: site}, {path: charts/storage, helm: {values: '"+values+"'}}]"),
	} {
		if result, got := convertText(t, text, defaults); got != want || got == "" {
			t.Errorf("%s\ngave %v\n%s\nwant\n%s", text, result.Notes, got, want)
		}
	}
}

func TestAVariableIsTheOnlyErrorAndHasItsLine(t *testing.T) {
	for _, field := range []string{
		"network: {provider: host, addressRanges: {public: [\n'${X}']}}",
		"mon: {\ncount: '${X:=3}'}",
		"\nstorage: '${X}'",
		"storage: {\ndeviceFilter: '^${X}'}",
		"storage: {useAllNodes: false, nodes: [{\nname: '${X}'}]}",
		"placement: {all: {tolerations: [{\nkey: '${X}'}]}}",
		"cephConfig: {global: {a: '${cluster} $${Y}', password: '${Z}',\nb: '${X}'}}",
	} {
		result, _ := convertText(t, "cephClusterSpec: {unread: '${Y}', "+field+"}", defaults)
		refusals := slices.DeleteFunc(result.Notes, func(n input.Note) bool { return n.Weight != input.Refusal })
		if len(refusals) != 1 || refusals[0].Line != 2 || !strings.HasPrefix(refusals[0].Text, "${X} is a variable") {
			t.Errorf("%s: got %v", field, refusals)
		}
	}
}

func TestMonitorsFitTheNodes(t *testing.T) {
	const onControlNodes = "placement: {mon: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}"
	const twoNodes = "storage: {useAllDevices: true, nodes: [{name: a}, {name: b}]}"
	for spec, want := range map[string]int32{
		"mon: {count: 3, allowMultiplePerNode: true}, " + twoNodes:                                                              1,
		"mon: {count: 5, allowMultiplePerNode: true}, storage: {useAllDevices: true, nodes: [{name: a}, {name: b}, {name: c}]}": 3,
		"mon: {count: 3, allowMultiplePerNode: true}, storage: {useAllDevices: true, useAllNodes: true}":                        0,
		"mon: {count: 3}, " + onControlNodes + ", " + twoNodes:                                                                  3,
	} {
		result, _ := convertText(t, rook("CephCluster", spec), defaults)
		if len(result.Objects) == 0 || result.Objects[0].(*v1alpha1.StorageCluster).Spec.Ceph.Monitors.Count != want {
			t.Errorf("%s: want %d monitors; got %v, %v", spec, want, result.Objects, result.Notes)
		}
	}
}

func TestOnlyDecisionsAreShownUnasked(t *testing.T) {
	for flag, want := range map[string][]string{
		"--verbose=false": {"decide: ", "Not shown: 1 note about what needs no decision. To see every note, add --verbose.", makesNew},
		"--verbose":       {"standard input:2: CephBlockPool it: spec.novel", "decide: ", makesNew},
	} {
		var notes bytes.Buffer
		cmd := Command()
		cmd.SetArgs([]string{flag, "-"})
		cmd.SetIn(strings.NewReader(poolWith("novel: 1")))
		cmd.SetOut(new(bytes.Buffer))
		cmd.SetErr(&notes)
		must(t, cmd.ExecuteContext(t.Context()))
		if !slices.EqualFunc(slices.Collect(strings.Lines(notes.String())), want, strings.HasPrefix) {
			t.Errorf("%s: got\n%s", flag, &notes)
		}
	}
}

func TestTheOutcomeDependsOnWhoRunsCeph(t *testing.T) {
	for spec, want := range map[string]string{"external: {enable: true}": usesExternal, "storage: {useAllNodes: true, useAllDevices: true}": makesNew} {
		result, _ := convertText(t, rook("CephCluster", spec), defaults)
		if got := outcomeOf(result.Objects); len(result.Objects) == 0 || !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %q for %v", spec, got, result.Objects)
		}
	}
}

func TestTooMuchIsRefused(t *testing.T) {
	repeat := func(count int, format string) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	for want, text := range map[string]string{
		"more than 20000 objects": repeat(maxSources+1, `{"apiVersion": "ceph.rook.io/v1", "kind": "CephClient", "metadata": {"name": "a%d"}}`),
		"too much to convert":     storageOf("devices: [" + repeat(200, "{name: sd%d},") + "], nodes: [" + repeat(5000, "{name: n%d},") + "]"),
	} {
		documents, err := manifests.Read("in", strings.NewReader(text))
		must(t, err)
		if result, err := Convert(t.Context(), documents, defaults); err == nil || !strings.Contains(err.Error(), want) || len(result.Objects) > 0 {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
