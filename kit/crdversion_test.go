package kit_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/kit"
)

func TestOldKubernetesIsRefused(t *testing.T) {
	for running, tooOld := range map[string]bool{
		"v1.9.11": true, "v1.29.14-eks-bc803b4": true,
		"v1.30.0": false, "v1.30.0-gke.1167000": false, "v1.33.1+k3s1": false, "v2.0.0": false,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if err := json.NewEncoder(w).Encode(version.Info{GitVersion: running}); err != nil {
				t.Error(err)
			}
		}))
		err := kit.RegisterCRDs(t.Context(), &rest.Config{Host: server.URL}, nil)
		server.Close()
		var old *kit.OldKubernetesError
		if tooOld && (!errors.As(err, &old) || old.Version != running) || !tooOld && err != nil {
			t.Errorf("%s: got %v", running, err)
		}
	}
}
