// Package gateway makes signed requests to radosgw, on its admin API and on S3.
//
// The admin API is spoken here, because go-ceph's rgw/admin fixes its path as /admin, where it would hide a bucket of
// that name.
package gateway

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// AdminEntry is where the admin API is served. No bucket can have this name.
const AdminEntry = "_keelson"

// Client acts as one user. Keys never go into a URL, which the gateway logs.
type Client struct {
	driver.Endpoint
	Region string
	Key
}

// Key is an S3 or Swift key.
type Key struct {
	User   string `json:"user"`
	Access string `json:"access_key"`
	Secret string `json:"secret_key"`
}

// Refusal is a gateway's answer to a request that it did not carry out.
type Refusal struct {
	Request string
	Status  int
	Code    string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the gateway answers %s with %d %s", r.Request, r.Status, r.Code)
}

// ignoreMissing returns nil if err says that there is no such bucket, user or setting.
func ignoreMissing(err error) error {
	if isRefusal(err, http.StatusNotFound) {
		return nil
	}
	return err
}

func isRefusal(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

const requestTimeout = 10 * time.Second

type request struct {
	// path may end in a subresource, such as "?key".
	method, path string
	query        url.Values
	body         []byte
	// unbounded requests take as long as their context allows.
	unbounded bool
	// alone requests close their connection.
	alone bool
	// swift, if it is set, takes the place of the client's key.
	swift *Key
}

// String leaves out the query, which names users and keys.
func (r request) String() string { return r.method + " /" + r.path }

func (c Client) credentials() aws.Credentials {
	return aws.Credentials{AccessKeyID: c.Access, SecretAccessKey: c.Secret}
}

func (c Client) send(ctx context.Context, r request) ([]byte, error) {
	if !r.unbounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.URL+"/"+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Close = r.alone
	query := req.URL.Query()
	maps.Copy(query, r.query)
	req.URL.RawQuery = query.Encode()
	if r.swift != nil {
		req.Header.Set("X-Auth-User", r.swift.User)
		req.Header.Set("X-Auth-Key", r.swift.Secret)
	} else if err := c.sign(req, r.body); err != nil {
		return nil, err
	}
	response, err := c.Client.Do(req)
	if err != nil {
		return nil, unreachable(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, unreachable(err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return body, nil
	}
	var answer struct{ Code string }
	if json.Unmarshal(body, &answer) != nil {
		// Without a code, the status has to do.
		_ = xml.Unmarshal(body, &answer)
	}
	return nil, &Refusal{Request: r.String(), Status: response.StatusCode, Code: answer.Code}
}

func (c Client) sign(req *http.Request, body []byte) error {
	// The admin API refuses a body that is signed. The signature still covers the header that holds its digest.
	const payload = "UNSIGNED-PAYLOAD"
	req.Header.Set("X-Amz-Content-Sha256", payload)
	if body != nil {
		digest := md5.Sum(body)
		req.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(digest[:]))
	}
	return signer.NewSigner().SignHTTP(req.Context(), c.credentials(), req, payload, "s3", c.Region, time.Now())
}

// unreachable keeps only the last cause, which holds no port that changes from one try to the next.
func unreachable(err error) error {
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		err = cause
	}
	return kit.Waiting(string(ErrNoGateway), "No gateway answers: %v", err)
}

// ErrNoGateway matches the error of a request that got no answer.
const ErrNoGateway = kit.Cause("NoGateway")
