package pool

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
)

// ownershipOf builds a cluster from words: ?NAME is an intent, NAME a pool, and NAME=MARK a pool with a mark. A pool
// whose word ends in + has 2+1 chunks.
func ownershipOf(t *testing.T, words string) ownership {
	osdmap := decoded[model.OSDMap](t, `{"erasure_code_profiles": {"coded": {"k": "2", "m": "1"}}}`)
	records := model.Records{}
	for word := range strings.FieldsSeq(words) {
		if name, ok := strings.CutPrefix(word, "?"); ok {
			records["keelson/v1/pool/"+name] = "{}"
			continue
		}
		word, coded := strings.CutSuffix(word, "+")
		name, text, marked := strings.Cut(word, "=")
		pool := model.Pool{Name: name, Size: 1}
		if coded {
			pool.Profile, pool.Size = "coded", 3
		}
		if marked {
			pool.Applications = map[string]map[string]string{"any": {"keelson.v1.owner": text}}
		}
		osdmap.Pools = append(osdmap.Pools, pool)
	}
	return ownership{records: records, osdmap: osdmap}
}

// Earlier releases gave these names, and their pools are found by them until they are marked.
func TestDerivedNames(t *testing.T) {
	store := &v1alpha1.ObjectStore{}
	store.Name = "a"
	for want, spec := range map[string]Spec{
		"[a]":                             blockSpec("a", oneReplica),
		"[a a.meta]":                      blockSpec("a", twoPlusOne),
		"[a.fs.data a.fs.meta]":           fileSpec("a", oneReplica),
		"[a.fs.data a.fs.root a.fs.meta]": fileSpec("a", twoPlusOne),
		"[a.s3.data a.s3.meta]":           OfStore(store),
	} {
		all, err := ownershipOf(t, "").locate(spec)
		var names []string
		for _, target := range all {
			if names = append(names, target.name); markOfName(target.name) != target.mark {
				t.Errorf("%s is taken for %s", target.name, markOfName(target.name))
			}
		}
		if err != nil || fmt.Sprint(names) != want {
			t.Errorf("got %s, want %s: %v", names, want, err)
		}
	}
	for _, name := range []string{".mgr", "a.fs", "a.b.meta", "default.rgw.meta", ""} {
		if got := markOfName(name); got != (mark{}) {
			t.Errorf("%q is taken for %s", name, got)
		}
	}
}

func TestWhichPoolsAnObjectMayTakeAndErase(t *testing.T) {
	const foreign = "that Keelson did not make"
	block, files := blockSpec("a", oneReplica), fileSpec("a", oneReplica)
	for _, c := range []struct {
		cluster         string
		spec            Spec
		refusal, erased string
	}{
		{"", block, "", ""},
		{"?a", block, "", ""},
		{"?a a", block, "", "a"},
		{"a=Pool.a.data", block, "", "a"},
		{"b=Pool.a.data a", block, "", "b"},
		{"b=Pool.a.data a ?a", block, "", "b"},
		{"a", block, foreign, ""},
		{"?a a=damaged", block, foreign, ""},
		{"?a a=Pool.b.data", block, "belongs to Pool b", ""},
		{"a=Filesystem.a.data", block, "belongs to Filesystem a", ""},
		{"a=Pool.a.data b=Pool.a.data", block, "a and b both carry the mark Pool.a.data", ""},
		{"a=Pool.a.data", blockSpec("a", twoPlusOne), "is replicated", ""},
		{"a=Pool.a.data+ a.meta=Pool.a.meta", blockSpec("a", twoPlusOne), "", "a a.meta"},
		{"a.fs.meta=Filesystem.a.meta", files, "", "a.fs.meta"},
		{"a.fs.data=Filesystem.a.data+ a.fs.meta=Filesystem.a.meta", files, "dataChunks: 2 and codingChunks: 1", ""},
	} {
		owned := ownershipOf(t, c.cluster)
		_, err := owned.admit(c.spec, threeHosts(t))
		wantError(t, c.cluster, err, c.refusal)
		if erased, _ := owned.erasable(c.spec); strings.Join(erased, " ") != c.erased {
			t.Errorf("%s: it would erase %v", c.cluster, erased)
		}
	}
}

func TestAnIntentGoesOnlyOnceTheMarkIsSeen(t *testing.T) {
	for cluster, want := range map[string]string{
		"?a":                 "",
		"a":                  "",
		"?a a=Pool.b.data":   "",
		"?.mgr .mgr":         "",
		"?a a=Pool.a.data":   "config-key rm key=keelson/v1/pool/a",
		"?a a b=Pool.a.data": "config-key rm key=keelson/v1/pool/a",
		"?a.s3.meta a.s3.meta": "osd pool application enable pool=a.s3.meta app=rgw yes_i_really_mean_it=true; " +
			"osd pool application set pool=a.s3.meta app=rgw key=keelson.v1.owner value=ObjectStore.a.meta",
	} {
		if got := shown(slices.Concat(ownershipOf(t, cluster).settlements(func(Owner) bool { return true })...)); got != want {
			t.Errorf("%s: got %q", cluster, got)
		}
	}
}
