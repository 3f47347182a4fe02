package zones

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"time"
)

// EnsureUser makes sure of a user whose key has the user's name as its ID.
//
// Ceph writes a user first and the index of its keys afterwards, and indexes only the keys that the user did not have. So
// a write that was cut short leaves a key that no gateway knows, until it is taken away and given again.
func (t Tool) EnsureUser(name, keyFile string, isSystem bool) error {
	secret, err := os.ReadFile(keyFile)
	if err != nil {
		return err
	}
	// Gateways that start together get in each other's way, so only the check tells whether a write has worked.
	for attempt := 0; !t.knowsKey(name, secret); attempt++ {
		if attempt == 4 {
			return cmp.Or(err, fmt.Errorf("the store does not keep the key of the user %s", name))
		}
		var dropErr error
		if attempt > 0 {
			dropErr = t.putUser(name, isSystem, "")
		}
		err = cmp.Or(t.putUser(name, isSystem, fmt.Sprintf(`{"user":%[1]q,"access_key":%[1]q,"secret_key":%[2]q}`, name, secret)), dropErr)
	}
	return nil
}

// knowsKey looks the user up as a gateway does, by its key.
func (t Tool) knowsKey(id string, secret []byte) bool {
	out, err := t.run(nil, "user", "info", "--access-key", id)
	return err == nil && bytes.Contains(out, secret) && bytes.Contains(out, []byte(`"metadata"`))
}

// putUser writes the user whole, because `user create` would take the secret as an argument.
func (t Tool) putUser(name string, isSystem bool, keys string) error {
	_, err := t.run(fmt.Appendf(nil, `{"key":"user:%[1]s","ver":{"tag":"keelson","ver":1},"mtime":%[3]q,"data":{"user_id":%[1]q,"display_name":"Keelson's operator",
		"max_buckets":-1,"op_mask":"read, write, delete","type":"rgw","system":%[4]t,"keys":[%[2]s],
		"caps":[{"type":"buckets","perm":"*"},{"type":"users","perm":"*"},{"type":"metadata","perm":"*"}]}}`,
		name, keys, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), isSystem), "metadata", "put", "user:"+name)
	return err
}
