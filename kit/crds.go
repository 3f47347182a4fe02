package kit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

// MinKubernetes is the oldest Kubernetes that the kit accepts.
const MinKubernetes = "1.30"

const (
	defaultCRDTimeout = time.Minute
	crdPoll           = 50 * time.Millisecond
	// A CRD's conditions need not say which generation they describe, so a conflict seen just after an
	// update may be the one that the update resolves.
	conflictGrace = time.Second
)

type crd = apiextensionsv1.CustomResourceDefinition

// RegisterCRDs creates or updates the definitions, side by side, and waits until all are established:
// up to ctx's deadline, or for a minute if it has none. It writes nothing when nothing differs, never
// deletes a CRD and never drops a stored version. It needs only get, create and update on these CRDs.
//
// The error may hold an *OldKubernetesError, or a *NameConflictError or *CRDTimeoutError for each CRD.
func RegisterCRDs(ctx context.Context, cfg *rest.Config, crds []*apiextensionsv1.CustomResourceDefinition) error {
	return establishAll(ctx, cfg, crds, true)
}

// EnsureCRDs is RegisterCRDs for definitions that others may own: it never changes one that exists.
func EnsureCRDs(ctx context.Context, cfg *rest.Config, crds []*apiextensionsv1.CustomResourceDefinition) error {
	return establishAll(ctx, cfg, crds, false)
}

func establishAll(ctx context.Context, cfg *rest.Config, crds []*crd, update bool) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultCRDTimeout)
		defer cancel()
	}
	// The poll paces itself; client-go's default of five requests a second would only delay it.
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.RateLimiter = -1, nil
	api, err := crdclient.NewForConfig(cfg)
	if err != nil {
		return err
	}
	if err := checkKubernetes(ctx, api.RESTClient()); err != nil {
		return err
	}
	errs := make([]error, len(crds))
	var wg sync.WaitGroup
	for i, want := range crds {
		r := registration{api: api.CustomResourceDefinitions(), want: want.DeepCopy(), update: update}
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(r.want)
		wg.Go(func() { errs[i] = r.establish(ctx) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func checkKubernetes(ctx context.Context, api rest.Interface) error {
	var info version.Info
	text, err := api.Get().AbsPath("/version").Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(text, &info)
	}
	if err != nil {
		return fmt.Errorf("asking Kubernetes for its version: %w", err)
	}
	running, err := utilversion.ParseGeneric(info.GitVersion)
	if err != nil {
		return fmt.Errorf("reading Kubernetes' version: %w", err)
	}
	if running.LessThan(utilversion.MustParseGeneric(MinKubernetes)) {
		return &OldKubernetesError{Version: info.GitVersion}
	}
	return nil
}

// registration brings one CRD about.
type registration struct {
	api    crdclient.CustomResourceDefinitionInterface
	want   *crd
	update bool
	// written keeps a webhook that edits the CRD from causing a write at every poll.
	written bool
}

func (r *registration) establish(ctx context.Context) error {
	detail := "the API server did not answer"
	var conflictSince time.Time
	for pause := crdPoll; ; pause = min(pause+crdPoll/2, time.Second) {
		current, err := r.apply(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
		case passing(err):
			detail = err.Error()
		case err != nil:
			return err
		case current.DeletionTimestamp != nil:
			detail = "it is being deleted, and its objects' finalizers may be holding it"
		case r.established(current):
			return nil
		case apihelpers.IsCRDConditionFalse(current, apiextensionsv1.NamesAccepted):
			detail = apihelpers.FindCRDCondition(current, apiextensionsv1.NamesAccepted).Message
			if conflictSince.IsZero() {
				conflictSince = time.Now()
			} else if time.Since(conflictSince) > conflictGrace {
				return &NameConflictError{CRD: r.want.Name, Detail: detail}
			}
		default:
			detail = "the API server has not established it"
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return &CRDTimeoutError{CRD: r.want.Name, Detail: detail}
			}
			return ctx.Err()
		}
	}
}

// apply makes at most one write, and returns the CRD as the server then has it.
func (r *registration) apply(ctx context.Context) (*crd, error) {
	current, err := r.api.Get(ctx, r.want.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		current, err = r.api.Create(ctx, r.want, metav1.CreateOptions{})
		r.written = err == nil
		return current, r.wrap("creating", err)
	}
	if err != nil || !r.update || r.written || current.DeletionTimestamp != nil {
		return current, r.wrap("reading", err)
	}
	have, want := current.Spec, r.want.Spec
	if apihelpers.IsCRDConditionTrue(current, apiextensionsv1.Established) &&
		(have.Names.Kind != want.Names.Kind || have.Scope != want.Scope) {
		return nil, &NameConflictError{CRD: r.want.Name, Detail: fmt.Sprintf(
			"it already defines the kind %s (%s), not %s (%s)", have.Names.Kind, have.Scope, want.Names.Kind, want.Scope)}
	}
	next, err := mergeCRD(current, r.want)
	if err != nil || next == nil {
		return current, r.wrap("comparing", err)
	}
	current, err = r.api.Update(ctx, next, metav1.UpdateOptions{})
	r.written = err == nil
	return current, r.wrap("updating", err)
}

// established also compares the names, since a CRD stays Established when an update adds one that is taken.
func (r *registration) established(current *crd) bool {
	return apihelpers.IsCRDConditionTrue(current, apiextensionsv1.Established) &&
		(!r.update || equality.Semantic.DeepEqual(current.Spec.Names, current.Status.AcceptedNames))
}

func (r *registration) wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the CRD %s: %w", doing, r.want.Name, err)
}

// passing errors come from a race with another writer or from a busy server.
func passing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || apierrors.IsServiceUnavailable(err)
}
