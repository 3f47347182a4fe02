package gateway

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/drivers/ceph/internal/wire"
)

// attribute is an entry of a record's field attrs.
type attribute struct {
	Key   string `json:"key"`
	Value []byte `json:"val"`
}

// policiesAttribute holds a user's policies by their names, in Ceph's binary encoding.
const policiesAttribute = "user.rgw.user-policy"

// ConfineUser forbids a user to create any bucket but one. It edits the user's record, because the IAM API refuses a name of more
// than 64 characters.
func (c Client) ConfineUser(ctx context.Context, uid, bucket string) error {
	record, err := Users.Get(ctx, c, uid)
	if err != nil {
		return err
	} else if record == nil {
		return errors.New("the gateway does not know the bucket's user")
	}
	var attributes []attribute
	if err := json.Unmarshal(record.Data["attrs"], &attributes); err != nil {
		return fmt.Errorf("the user's attributes cannot be read: %w", err)
	}
	i := slices.IndexFunc(attributes, func(a attribute) bool { return a.Key == policiesAttribute })
	if i < 0 {
		i, attributes = len(attributes), append(attributes, attribute{policiesAttribute, encodePolicies(nil)})
	}
	policies, err := decodePolicies(attributes[i].Value)
	if err != nil {
		return fmt.Errorf("the user's policies cannot be read: %w", err)
	}
	deny := []statement{{Effect: "Deny", Action: []string{"s3:CreateBucket"}, NotResource: []string{arnOf(bucket)}}}
	policies["keelson-v1-one-bucket"] = string(encode(policy{Version: policyVersion, Statement: encode(deny)}))
	attributes[i].Value = encodePolicies(policies)
	record.Data["attrs"] = encode(attributes)
	return c.Do(ctx, Users.Put(uid, record.Data))
}

func decodePolicies(encoded []byte) (map[string]string, error) {
	d, policies := &wire.Decoder{Rest: encoded}, map[string]string{}
	for left := d.Number(); left > 0 && d.Err == nil; left-- {
		name := d.Text()
		policies[name] = d.Text()
	}
	return policies, d.Err
}

func encodePolicies(policies map[string]string) []byte {
	encoded := binary.LittleEndian.AppendUint32(nil, uint32(len(policies)))
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		for _, text := range []string{name, policies[name]} {
			encoded = append(binary.LittleEndian.AppendUint32(encoded, uint32(len(text))), text...)
		}
	}
	return encoded
}
