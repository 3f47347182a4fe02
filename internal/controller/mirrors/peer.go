package mirrors

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// invitedNote is in a cluster that has given out an invitation, and waits for the other site's key. Its name carries the
// version of the answer, which is that key's Secret in JSON.
const invitedNote = "invited-v1"

// peerReconciler works on one Peer.
type peerReconciler struct {
	*controller
	peer  *v1alpha1.Peer
	owner owned.Owner
}

func (r peerReconciler) open(ctx context.Context) (*systems.Handle, driver.Peering, error) {
	return systems.Offering[driver.Peering](ctx, r.Systems, r.peer.Spec.Cluster, "Peer")
}

func (r peerReconciler) reconcile(ctx context.Context, report *kit.Report) {
	h, system, err := r.open(ctx)
	var remote driver.Remote
	if err = cmp.Or(err, r.checkOnly(ctx)); err == nil {
		remote, err = r.reach(ctx, h, system)
	}
	if !report.Require("read the invitation", err) {
		r.links.Store(r.peer.Name, link{down: err})
		return
	}
	report.Advise("run the receiver", r.runReceiver(ctx, h, system, remote))
	addresses, silent := remote.Check(ctx)
	var notes map[string][]byte
	if err = silent; len(addresses) > 0 {
		r.peer.Status.Addresses = addresses
		if notes, err = remote.ReadNotes(ctx, ""); err != nil {
			err = errors.Join(silent, err)
		}
	}
	if r.links.Store(r.peer.Name, link{remote, err}); !report.Require("reach the other site", err) {
		return
	}
	report.Advise("reach its other daemons", silent)
	report.Advise("list its Mirrors", r.recordOffered(ctx, notes))
	if notes[invitedNote] != nil && !r.peer.Status.Answered {
		report.Advise("answer the invitation", r.answer(ctx, remote))
	}
	report.Summarize("The other site answers at " + kit.Names(addresses))
}

// checkOnly lets the oldest Peer of a cluster have it.
func (r peerReconciler) checkOnly(ctx context.Context) error {
	var peers v1alpha1.PeerList
	err := r.Client.List(ctx, &peers, index.OfCluster(r.peer.Spec.Cluster), client.UnsafeDisableDeepCopy)
	for _, other := range peers.Items {
		if cmp.Or(other.CreationTimestamp.Compare(r.peer.CreationTimestamp.Time), cmp.Compare(other.Name, r.peer.Name)) < 0 {
			return kit.Stalled("OtherPeer", "The cluster %s already has the Peer %s, and can have only one. Delete this one", r.peer.Spec.Cluster, other.Name)
		}
	}
	return err
}

func (r peerReconciler) reach(ctx context.Context, h *systems.Handle, system driver.Peering) (driver.Remote, error) {
	secret, status := &corev1.Secret{}, &r.peer.Status
	err := r.Reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: r.peer.Spec.SecretName}, secret)
	if apierrors.IsNotFound(err) {
		return nil, r.awaitAnswer(ctx, system.Notes(h.Cluster))
	} else if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(secret.Data) // Bytes always encode.
	if digest := fmt.Sprintf("%.8x", sha256.Sum256(text)); digest != status.Invitation {
		status.Invitation, status.Answered = digest, false
	}
	remote, err := system.Reach(h.Cluster, secret.Data, status.Addresses)
	if err != nil || remote.ID() == status.ID {
		return remote, err
	}
	notes := system.Notes(h.Cluster)
	if err := cmp.Or(notes.WriteNote(ctx, invitedNote, nil), notes.ForgetAnswer(ctx)); err != nil {
		return nil, err
	}
	// The addresses were another cluster's.
	status.ID, status.Addresses, status.Answered = remote.ID(), nil, false
	return system.Reach(h.Cluster, secret.Data, nil)
}

// awaitAnswer makes the Secret from what the other site sends once it has been given an invitation.
func (r peerReconciler) awaitAnswer(ctx context.Context, notes driver.Notes) error {
	waiting := kit.Waiting("SecretMissing", "There is no Secret %s in %s. It comes when the other site has applied this site's invitation, "+
		"or with what `keelson peer invite` prints there", r.peer.Spec.SecretName, v1alpha1.Namespace)
	if r.peer.Status.ID != "" {
		return kit.Stalled("SecretMissing", "The Secret %s has been deleted. Apply what `keelson peer invite` prints on the other site", r.peer.Spec.SecretName)
	}
	asked, askErr := notes.ReadNotes(ctx, invitedNote)
	answer, err := notes.Answer(ctx)
	var data map[string][]byte
	switch err := cmp.Or(askErr, err); {
	case err != nil:
		return err
	case asked[invitedNote] == nil:
		return cmp.Or(notes.WriteNote(ctx, invitedNote, []byte("true")), waiting)
	case answer == nil:
		return waiting
	case json.Unmarshal(answer, &data) != nil:
		return errors.Join(errors.New("the other site's answer cannot be read"), waiting)
	}
	return cmp.Or(r.EnsureSecret(ctx, r.owner.Meta(r.peer.Spec.SecretName), data), kit.Waiting("Connecting", "The other site has answered"))
}

// answer is done once for an invitation, so that the other site cannot get a new key by asking again.
func (r peerReconciler) answer(ctx context.Context, remote driver.Remote) error {
	keys, err := sites.Keys(ctx, r.Reader, r.peer.Spec.Cluster)
	issuing := kit.Waiting("IssuingKey", "Making the other site's key")
	if err != nil {
		return err
	} else if len(keys) == 0 {
		return cmp.Or(r.Client.Create(ctx, sites.NewKey(r.peer.Spec.Cluster)), issuing)
	} else if kit.IsTrue(&keys[0], v1alpha1.ConditionStalled) {
		return kit.Stalled("NoKey", "%s", kit.Condition(&keys[0], v1alpha1.ConditionStalled).Message)
	}
	secret := &corev1.Secret{}
	if err := r.Client.Get(ctx, client.ObjectKey(keys[0].Spec.Secret), secret); err != nil {
		return cmp.Or(client.IgnoreNotFound(err), issuing)
	}
	text, _ := json.Marshal(secret.Data) // Bytes always encode.
	err = remote.SendAnswer(ctx, text)
	r.peer.Status.Answered = err == nil
	return err
}

func (r peerReconciler) recordOffered(ctx context.Context, notes map[string][]byte) error {
	var offered []v1alpha1.OfferedMirror
	for _, note := range slices.Sorted(maps.Keys(notes)) {
		key, isLedger := strings.CutPrefix(note, sites.NotePrefix)
		namespace, name, _ := strings.Cut(key, "/")
		if !isLedger || r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &v1alpha1.Mirror{}) == nil {
			continue
		}
		ledger, err := sites.Decode(notes[note], namespace)
		if err != nil {
			return fmt.Errorf("the Mirror %s on the other site: %w", key, err)
		} else if len(ledger.Items) > 0 {
			offered = append(offered, v1alpha1.OfferedMirror{Namespace: namespace, Name: name, Claims: ledger.Claims()})
		}
	}
	r.peer.Status.Offered = offered
	return nil
}

// runReceiver runs none until a Pool has a mirrored volume.
func (r peerReconciler) runReceiver(ctx context.Context, h *systems.Handle, system driver.Peering, remote driver.Remote) error {
	names, _, err := sites.Parents(ctx, r.Client, r.peer.Spec.Cluster)
	var pools []*v1alpha1.Pool
	for _, name := range names {
		// The Mirror names a Pool that is missing.
		if pool := (&v1alpha1.Pool{}); r.Client.Get(ctx, client.ObjectKey{Name: string(name)}, pool) == nil && pool.Status.Protection != "" {
			pools = append(pools, pool)
		}
	}
	if err != nil {
		return err
	} else if len(pools) == 0 {
		return errors.Join(r.Workloads.RemoveAll(ctx, r.owner, r.peer.Spec.SecretName), system.ReleaseReceiver(ctx, h.Cluster))
	}
	receiver := workload.Daemon{Owner: r.owner}
	if receiver.Daemon, err = system.EnsureReceiver(ctx, h.Cluster, remote, pools); err != nil {
		return err
	}
	live, err := r.Workloads.ApplyReplicas(ctx, h, receiver)
	if err != nil || workload.RolledOut(live) {
		return err
	}
	return cmp.Or(r.Workloads.Trouble(ctx, r.owner.Labels()), kit.Waiting("DaemonsStarting", "Waiting for %s to start", receiver))
}

// revoke leaves the keys to the cluster's other Peer, if that is the one in use.
func (r peerReconciler) revoke(ctx context.Context) error {
	r.links.Delete(r.peer.Name)
	if err := r.checkOnly(ctx); kit.IsStalled(err) {
		return nil
	}
	keys, err := sites.Keys(ctx, r.Reader, r.peer.Spec.Cluster)
	for i := range keys {
		err = errors.Join(err, r.Delete(ctx, &keys[i]))
	}
	return err
}

func (r peerReconciler) release(ctx context.Context) error {
	if err := r.Workloads.RemoveAll(ctx, r.owner); err != nil || kit.IsStalled(r.checkOnly(ctx)) {
		return err
	}
	h, system, err := r.open(ctx)
	if err != nil {
		return systems.IgnoreAbsent(err)
	}
	notes := system.Notes(h.Cluster)
	return errors.Join(system.ReleaseReceiver(ctx, h.Cluster), notes.WriteNote(ctx, invitedNote, nil), notes.ForgetAnswer(ctx))
}
