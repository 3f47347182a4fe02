package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
)

// statementPrefix starts the IDs of the statements that Keelson has put in a bucket's policy. S3 can only replace the
// whole policy, so the application's own statements are read and written back as text.
const statementPrefix = "Keelson"

// ownerStatement lets a bucket's owner reach the objects that guests have written, which belong to those guests. It
// stays after the last guest has gone, as their objects do.
const ownerStatement = statementPrefix + "Owner"

type policy struct {
	Version   string
	ID        string `json:"Id,omitempty"`
	Statement json.RawMessage
}

type statement struct {
	Sid         string `json:",omitempty"`
	Effect      string
	Principal   *principal `json:",omitempty"`
	Action      []string
	Resource    []string `json:",omitempty"`
	NotResource []string `json:",omitempty"`
}

type principal struct{ AWS []string }

const policyVersion = "2012-10-17"

var (
	readActions = []string{
		"s3:GetBucketLocation", "s3:GetBucketVersioning", "s3:ListBucket", "s3:ListBucketVersions",
		"s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectTagging", "s3:GetObjectVersionTagging",
	}
	// A guest cannot delete old versions, so versioning protects a bucket from its guests.
	writeActions = []string{
		"s3:PutObject", "s3:DeleteObject", "s3:PutObjectTagging", "s3:DeleteObjectTagging",
		"s3:AbortMultipartUpload", "s3:ListBucketMultipartUploads", "s3:ListMultipartUploadParts",
	}
)

// Sharing says who besides its owner may use a bucket. Readers and Writers are gateway users.
type Sharing struct {
	Public           bool
	Readers, Writers []string
}

func arnOf(bucket string) string { return "arn:aws:s3:::" + bucket }

func users(uids ...string) *principal {
	p := &principal{}
	for _, uid := range uids {
		p.AWS = append(p.AWS, "arn:aws:iam:::user/"+uid)
	}
	return p
}

func (s Sharing) statements(bucket, owner string, hadWriters bool) (all []statement) {
	objects := []string{arnOf(bucket) + "/*"}
	everything := append([]string{arnOf(bucket)}, objects...)
	add := func(needed bool, sid, effect string, who *principal, actions, resources []string) {
		if needed {
			all = append(all, statement{Sid: sid, Effect: effect, Principal: who, Action: actions, Resource: resources})
		}
	}
	guests := users(append(append([]string{}, s.Readers...), s.Writers...)...)
	add(s.Public, statementPrefix+"Public", "Allow", &principal{AWS: []string{"*"}}, []string{"s3:GetObject"}, objects)
	add(len(guests.AWS) > 0, statementPrefix+"Read", "Allow", guests, readActions, everything)
	// Whoever wrote an object could otherwise publish it, also after losing the right to write.
	add(len(guests.AWS) > 0, statementPrefix+"NoACL", "Deny", guests, []string{"s3:PutObjectAcl", "s3:PutObjectVersionAcl"}, objects)
	add(len(s.Writers) > 0, statementPrefix+"Write", "Allow", users(s.Writers...), writeActions, everything)
	add(len(s.Writers) > 0 || hadWriters, ownerStatement, "Allow", users(owner), []string{"s3:*"}, objects)
	return all
}

// merge puts Keelson's statements in the place of its earlier ones, and reports whether they differ.
func (s Sharing) merge(have json.RawMessage, bucket, owner string) (merged []json.RawMessage, changed bool) {
	var texts []json.RawMessage
	if len(have) > 0 && json.Unmarshal(have, &texts) != nil {
		// A policy may give a single statement without a list.
		texts = []json.RawMessage{have}
	}
	var ours []statement
	hadWriters := false
	for _, text := range texts {
		// A statement of another shape still yields its ID.
		var st statement
		if _ = json.Unmarshal(text, &st); strings.HasPrefix(st.Sid, statementPrefix) {
			ours, hadWriters = append(ours, st), hadWriters || st.Sid == ownerStatement
		} else {
			merged = append(merged, text)
		}
	}
	want := s.statements(bucket, owner, hadWriters)
	for _, st := range want {
		merged = append(merged, encode(st))
	}
	return merged, !reflect.DeepEqual(ours, want)
}

// encode is for plain data, which always encodes.
func encode[T policy | statement | []statement | []attribute | []json.RawMessage](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}

// EnsureSharing updates the policy of a bucket that the client's user owns.
func (c Client) EnsureSharing(ctx context.Context, bucket string, s Sharing) error {
	have := policy{Version: policyVersion}
	r := request{method: http.MethodGet, path: bucket + "?policy"}
	body, err := c.send(ctx, r)
	if err == nil && json.Unmarshal(body, &have) != nil {
		return fmt.Errorf("the policy that the application has given bucket %s is not plain JSON, so Keelson cannot add to it", bucket)
	}
	statements, changed := s.merge(have.Statement, bucket, c.User)
	if err = ignoreMissing(err); err != nil || !changed {
		return err
	}
	r.method = http.MethodDelete
	if len(statements) > 0 {
		have.Statement = encode(statements)
		r.method, r.body = http.MethodPut, encode(have)
	}
	_, err = c.send(ctx, r)
	return err
}

// EnsureWebsite makes index.html a bucket's index document, unless the application has configured a site itself.
func (c Client) EnsureWebsite(ctx context.Context, bucket string) error {
	r := request{method: http.MethodGet, path: bucket + "?website"}
	if _, err := c.send(ctx, r); err == nil || ignoreMissing(err) != nil {
		return err
	}
	r.method = http.MethodPut
	r.body = []byte("<WebsiteConfiguration><IndexDocument><Suffix>index.html</Suffix></IndexDocument></WebsiteConfiguration>")
	_, err := c.send(ctx, r)
	return err
}
