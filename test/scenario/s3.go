//go:build lab

package scenario

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// Bucket is a Bucket as an application has it: the contents of its Secret, and the AWS SDK set up from them.
type Bucket struct {
	*s3.Client
	Name *string
	Env  map[string]string
	// HTTP reaches the Services in Keelson's namespace from a node.
	HTTP *http.Client
	w    *World
}

// ServiceClient returns a client in a node's network that knows the names of Keelson's Services.
func (w *World) ServiceClient(roots *x509.CertPool) *http.Client {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, _, address string) (conn net.Conn, err error) {
			if name, port, ok := strings.Cut(address, "."+v1alpha1.Namespace+".svc:"); ok {
				service := &corev1.Service{}
				if err := w.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, service); err != nil {
					return nil, err
				}
				address = net.JoinHostPort(service.Spec.ClusterIP, port)
			}
			for _, node := range []string{"node1", "node2"} {
				if conn, err = w.Lab.Dial(ctx, node, address); err == nil {
					break
				}
			}
			return conn, err
		},
	}
	w.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: *patience}
}

// Secret returns a Secret's data.
func (w *World) Secret(namespace, name string) map[string]string {
	w.Helper()
	secret := &corev1.Secret{}
	w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: namespace, Name: name}, secret))
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

// OpenBucket waits for a Bucket and reads its Secret. The SDK has its defaults, but for path-style addresses.
func (w *World) OpenBucket(name string, edits ...func(*s3.Options)) Bucket {
	w.Helper()
	w.Settled("Bucket/" + name)
	return w.bucketOf(w.Secret(w.Namespace, name), edits...)
}

// OpenAccess is OpenBucket for a BucketAccess.
func (w *World) OpenAccess(name string) Bucket {
	w.Helper()
	w.Settled("BucketAccess/" + name)
	return w.bucketOf(w.Secret(w.Namespace, name))
}

// OpenClaimedBucket is OpenBucket for one of Rook's ObjectBucketClaims, whose gateways are at an IP address.
func (w *World) OpenClaimedBucket(name, address string) Bucket {
	w.Helper()
	env := w.Secret(w.Namespace, name)
	env["BUCKET_NAME"], env["AWS_ENDPOINT_URL"], env["AWS_REGION"] = w.Field("configmap/"+name, ".data.BUCKET_NAME"), "http://"+address, "us-east-1"
	return w.bucketOf(env)
}

func (w *World) bucketOf(env map[string]string, edits ...func(*s3.Options)) Bucket {
	b := Bucket{Env: env, w: w}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(b.Env["ca.crt"]))
	b.HTTP = w.ServiceClient(roots)
	b.Name = new(b.Env["BUCKET_NAME"])
	b.Client = s3.New(s3.Options{
		BaseEndpoint: new(b.Env["AWS_ENDPOINT_URL"]), Region: b.Env["AWS_REGION"], UsePathStyle: true, HTTPClient: b.HTTP,
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return b.Keys(), nil }),
	}, edits...)
	return b
}

// Keys are those in the Secret.
func (b Bucket) Keys() aws.Credentials {
	return aws.Credentials{AccessKeyID: b.Env["AWS_ACCESS_KEY_ID"], SecretAccessKey: b.Env["AWS_SECRET_ACCESS_KEY"]}
}

// Publish lets anybody read the bucket's objects.
func (b Bucket) Publish() {
	_, err := b.PutBucketPolicy(b.w.Ctx(), &s3.PutBucketPolicyInput{Bucket: b.Name, Policy: new(`{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::` + *b.Name + `/*"}]}`)})
	b.w.Must(err)
}

// Anonymous is the bucket as somebody without keys has it.
func (b Bucket) Anonymous() Bucket {
	b.Client = s3.New(b.Options(), func(o *s3.Options) { o.Credentials = aws.AnonymousCredentials{} })
	return b
}

// Put stores an object.
func (b Bucket) Put(key, text string) error {
	_, err := b.PutObject(b.w.Ctx(), &s3.PutObjectInput{Bucket: b.Name, Key: &key, Body: strings.NewReader(text)})
	return err
}

// Get reads an object.
func (b Bucket) Get(key string, edits ...func(*s3.GetObjectInput)) (string, error) {
	input := &s3.GetObjectInput{Bucket: b.Name, Key: &key}
	for _, edit := range edits {
		edit(input)
	}
	object, err := b.GetObject(b.w.Ctx(), input)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(object.Body)
	return string(text), errors.Join(err, object.Body.Close())
}

// Has returns an error unless an object has these contents.
func (b Bucket) Has(key, want string) error {
	got, err := b.Get(key)
	if err == nil && got != want {
		err = fmt.Errorf("object %q holds %.80q, not %.80q", key, got, want)
	}
	return err
}

// StartLoad puts objects until stop is called, which reads back every one that was acknowledged and
// returns the errors of those that were not.
func (b Bucket) StartLoad() (stop func(w *World) error) {
	var failed []error
	var acknowledged []string
	ctx, cancel := context.WithCancel(b.w.Context())
	done, prefix := make(chan struct{}), rand.Text()
	go func() {
		defer close(done)
		for i := 0; ctx.Err() == nil; i++ {
			key := fmt.Sprint(prefix, "/", i)
			if err := b.Put(key, strings.Repeat(key, 100)); err != nil {
				failed = append(failed, err)
			} else {
				acknowledged = append(acknowledged, key)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return func(w *World) error {
		w.Helper()
		cancel()
		<-done
		w.Logf("%d puts were acknowledged, and %d failed", len(acknowledged), len(failed))
		Equal(w, "the load wrote something", len(acknowledged) > 0, true)
		for _, key := range acknowledged {
			w.Must(b.Has(key, strings.Repeat(key, 100)))
		}
		return errors.Join(failed...)
	}
}
