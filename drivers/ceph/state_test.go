package ceph

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client/clienttest"
	"keelson.dev/keelson/drivers/ceph/model"
)

// storedEarlier has every field that the first release wrote, in its order.
const storedEarlier = `{"format":1,"image":"old","images":{"mon":"new"},` +
	`"upgrade":{"image":"new","version":"20.2.4","release":"tentacle"},` +
	`"settings":[{"section":"global","name":"n","value":"1","default":"0","startOnly":["mon"],"applied":"1","stored":"1","overridden":true}],` +
	`"formed":true,"keys":{"aes":{"mon":"m1","admin":"a1"},"aes256k":{"mon":"m2","admin":"a2"}},"keyType":"aes256k",` +
	`"rekeyed":true,"oldKernels":["n0"],"port":3301,` +
	`"monitors":[{"name":"d","node":"n0","address":"10.0.0.1:3301","stored":true,"behind":true,"new":true},` +
	`{"name":"e","node":"n1","address":"10.0.0.2:3301","leaving":true}],"named":5,"shunned":"n2","superseded":["a"],"restarts":1,` +
	`"recovery":{"id":"r","sources":["n0"],"node":"n0","store":"rebuilt-r","address":"10.0.0.1:3301","restart":true,"prepared":true},` +
	`"large":true,"muted":["CODE"],"managers":["n0"]}`

func TestAnEarlierStateOpensWholeAndIsNotRewritten(t *testing.T) {
	st, err := decodeState(driver.Identity{State: []byte(storedEarlier)})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := st.encode([]byte(storedEarlier)); err != nil || string(got) != storedEarlier {
		t.Errorf("an unchanged state became %s (%v)", got, err)
	}
	st.Named++
	changed, err := st.encode([]byte(storedEarlier))
	var got, want map[string]any
	err = errors.Join(err, json.Unmarshal(changed, &got), json.Unmarshal([]byte(storedEarlier), &want))
	if want["named"] = 6.0; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("a changed state became %s (%v)", changed, err)
	}
}

func TestADamagedStateReachesNoCeph(t *testing.T) {
	for stored, want := range map[string]string{`{"format":1,"keys":"secret"}`: "is damaged", `{"format":2}`: "has format 2"} {
		script := &clienttest.Script{}
		s, c := newSystem(script), &driver.Cluster{Identity: driver.Identity{State: []byte(stored)}}
		gone, goneErr := s.Gone(t.Context(), c, driver.Workload{Type: model.TypeMgr, ID: "a"})
		_, planErr := s.Plan(t.Context(), c, driver.Survey{})
		_, certificateErr := s.AdminCertificate(c, &v1alpha1.ObjectStore{})
		for _, err := range []error{goneErr, planErr, s.RevokeKey(t.Context(), c, &v1alpha1.ClientKey{})} {
			if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "secret") {
				t.Errorf("%s: got %v", stored, err)
			}
		}
		if gone || certificateErr == nil || script.Sent("auth get") != nil {
			t.Errorf("%s: a manager is gone, a secret was derived, or Ceph was asked", stored)
		}
	}
}

func TestAnInheritedStateOpensWhole(t *testing.T) {
	for _, keyType := range []cephx.KeyType{cephx.AES, cephx.AES256K} {
		from := model.Inheritance{
			Image: "theirs", MonKey: cephx.NewKey(keyType), AdminKey: cephx.NewKey(keyType), Named: 4, Managers: []string{"n1"}, Legacy: true,
			Monitors: []model.InheritedMonitor{{Name: "d", Node: "n0", Address: "10.0.0.1:3300", Store: "/var/lib/rook/mon-d/data"}},
		}
		written, err := from.State()
		if err != nil {
			t.Fatal(err)
		}
		var st state
		decoder := json.NewDecoder(bytes.NewReader(written))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&st); err != nil {
			t.Fatal(err)
		}
		if st.Format != stateFormat || !st.Inherited || !st.Formed || !st.Legacy || st.Monitors[0].Inherits != from.Monitors[0].Store ||
			st.KeyTypes()[0] != keyType || st.Keys[keyType].Admin != from.AdminKey {
			t.Errorf("%s: the state is %+v", keyType, st)
		}
		// Certificates and passwords are derived from these, so none may be empty.
		if !cephx.IsKey(st.Keys[cephx.AES].Mon) || !cephx.IsKey(st.Keys[cephx.AES256K].Mon) {
			t.Errorf("%s: a key is missing", keyType)
		}
	}
}
