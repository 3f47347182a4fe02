package external

import (
	"strings"
	"testing"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
)

func TestMonitorsAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1:3300,10.0.0.2:3300": "10.0.0.1:3300 10.0.0.2:3300",
		"10.0.0.1:6789":               "v1:10.0.0.1:6789",
		"10.0.0.1":                    "10.0.0.1:3300 v1:10.0.0.1:6789",
		"10.0.0.1:3301":               "10.0.0.1:3301 v1:10.0.0.1:3301",
		"v2:10.0.0.1:6789":            "10.0.0.1:6789",
		"[v2:10.0.0.1:3300/0,v1:10.0.0.1:6789/0]":   "10.0.0.1:3300 v1:10.0.0.1:6789",
		"a=10.0.0.1:6789,b=10.0.0.2:6789":           "v1:10.0.0.1:6789 v1:10.0.0.2:6789",
		"10.0.0.1:3300;\r\n10.0.0.2:3300 ":          "10.0.0.1:3300 10.0.0.2:3300",
		"[fd00::1]:3300, [v1:[fd00::2]:6789]":       "[fd00::1]:3300 v1:[fd00::2]:6789",
		"10.0.0.1:70000":                            "entry 1 of monitors is not an address",
		"10.0.0.1:3300, http://10.0.0.2":            "entry 2 of monitors is not an address",
		",":                                         "monitors must have 1 to 16 addresses",
		strings.Repeat("10.0.0.1,", mostMonitors+1): "monitors must have 1 to 16 addresses",
	} {
		addresses, err := resolve(t.Context(), text)
		if got := strings.Join(addresses, " "); got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestASecretIsCheckedAndNeverQuoted(t *testing.T) {
	key := cephx.NewKey(cephx.AES)
	secret := func(name, value string) map[string][]byte {
		data := map[string][]byte{"userID": []byte("\ufeffclient.k8s\r\n"), "key": []byte(key + "\n"), "monitors": []byte("10.0.0.1\n")}
		data[name] = []byte(value)
		return data
	}
	if got, err := readLogin(secret("other", "")); err != nil || got != (login{User: "k8s", Key: key, Monitors: "10.0.0.1"}) {
		t.Errorf("entries from files are read as user %q, monitors %q: %v", got.User, got.Monitors, err)
	}
	for _, c := range [][3]string{
		{"key", "", "it needs the entries"}, {"key", "[client.k8s]\nkey = " + key, "key must be a bare key"},
		{"userID", key, "userID must be"}, {"userID", "a,secret=b", "userID must be"}, {"monitors", key, "entry 1 of monitors"},
		{"namespace", "../keelson", "namespace must be"}, {"namespace", "keelson", "namespace must be"},
	} {
		if _, err := readLogin(secret(c[0], c[1])); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), key) {
			t.Errorf("a bad %s: got %v, want %q", c[0], err, c[2])
		}
	}
}
