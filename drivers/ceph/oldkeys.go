package ceph

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
	"keelson.dev/keelson/kit"
)

// Kernels before 7.0 know only AES keys, which newer Ceph refuses by default. While a node has such a
// kernel, the monitors allow that type and each Pool and Filesystem has a second key of it.

const (
	oldKeySuffix = ".aes"
	// oldKeysRecord is there while it is Keelson, not an administrator, that has allowed the type.
	oldKeysRecord = "old-keys"
)

// nodeEntities are the entities behind the nodes' access as one user.
func nodeEntities(user string) []string {
	return []string{"client." + user, "client." + user + oldKeySuffix}
}

// needingOldKeys names the nodes whose kernels need them. A node that has not reported keeps its need.
func needingOldKeys(nodes []driver.Node, before []string) []string {
	var names []string
	for _, node := range nodes {
		usesKernel := slices.ContainsFunc(node.Clients, func(c v1alpha1.VolumeClient) bool {
			return c.Driver == Driver{}.Name() && c.Type == v1alpha1.KernelClient
		})
		if (usesKernel && !cephx.KernelKnows(node.Kernel, cephx.AES256K)) || (node.Kernel == "" && slices.Contains(before, node.Name)) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (m *monMap) allows(keyType cephx.KeyType) bool {
	return slices.ContainsFunc(m.AllowedCiphers, func(c cipher) bool { return c.Name == string(keyType) })
}

func allowCiphers(types string) link.Command {
	return link.Command{Prefix: "mon set", Name: "auth_allowed_ciphers", Value: types}
}

// configureOldKeys allows the type while it is needed, and revokes its keys before it takes that back.
func (s *system) configureOldKeys(st *state) error {
	monmap, err := s.monMap()
	if err != nil || st.KeyType != cephx.AES256K {
		return err
	}
	if len(st.OldKernels) > 0 {
		if monmap.allows(cephx.AES) {
			return nil
		}
		return s.do(setRecord(oldKeysRecord, true), allowCiphers("aes,aes256k"))
	}
	all, err := s.records()
	if _, ours := all[recordPrefix+oldKeysRecord]; err != nil || !ours {
		return err
	}
	keys, err := link.Decode[struct {
		Entries []cephx.Entry `json:"auth_dump"`
	}](s.link.Mon(link.Command{Prefix: "auth ls"}))
	if err != nil {
		return err
	}
	var revocations []link.Command
	for _, entry := range keys.Entries {
		if cephx.TypeOf(entry.Key) != cephx.AES {
			continue
		}
		if !strings.HasPrefix(entry.Entity, "client.keelson.") || !strings.HasSuffix(entry.Entity, oldKeySuffix) {
			return kit.Stalled("OldKeyInUse", "No node needs keys of the type aes any more, but %s has one. Rotate or remove it, and Keelson disallows the type", entry.Entity)
		}
		revocations = append(revocations, link.Command{Prefix: "auth rm", Entity: entry.Entity})
	}
	if err := s.doAll(revocations...); err != nil {
		return err
	}
	return s.do(allowCiphers("aes256k"), removeRecord(oldKeysRecord))
}

// nodeAccess returns what a node needs to act as a user.
func (s *system) nodeAccess(c *driver.Cluster, st *state, user string, caps cephx.Caps) (map[string][]byte, error) {
	key, err := s.ensureKey("client."+user, caps, "")
	if err != nil {
		return nil, err
	}
	a := access.Access{FSID: c.Identity.ID, Monitors: st.addresses(), User: user, Key: key.Key}
	if len(st.OldKernels) > 0 && cephx.TypeOf(key.Key) != cephx.AES {
		// The monitors refuse for a few seconds after the type has been allowed. That holds up no other
		// node, and the pod on one that needs the key is told why it waits.
		old, err := s.ensureKey("client."+user+oldKeySuffix, caps, cephx.AES)
		var refusal *link.Refusal
		if err == nil {
			a.OldUser, a.OldKey = user+oldKeySuffix, old.Key
		} else if !errors.As(err, &refusal) {
			return nil, err
		}
	}
	return a.Encode(), nil
}

// explainOldKeys marks the warnings that follow from allowing the type.
func explainOldKeys(st *state, problem *driver.Problem) {
	expected := []string{"AUTH_INSECURE_KEYS_ALLOWED", "AUTH_INSECURE_KEYS_CREATABLE", "AUTH_INSECURE_CLIENT_KEY_TYPE"}
	if len(st.OldKernels) > 0 && slices.Contains(expected, problem.Code) {
		problem.Expected = true
		problem.Message = fmt.Sprintf("Ceph warns AUTH_INSECURE_*: the weaker key type aes is allowed, because the kernel on %s is older than 7.0. "+
			"Keelson revokes those keys and disallows the type once no node needs it", kit.Names(st.OldKernels))
	}
}
