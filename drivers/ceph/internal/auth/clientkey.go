package auth

import (
	"cmp"
	"context"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
)

// GuestScope is the scope that the holder of a guest's ClientKey will choose.
func GuestScope(key *v1alpha1.ClientKey) string { return client.ScopeOf(clientUser(key)) }

func clientUser(key *v1alpha1.ClientKey) string { return "keelson.key." + key.Name }

// rotationRecord says which rotation a ClientKey's key belongs to. It is kept in Ceph, so that losing Kubernetes
// replaces no key.
type rotationRecord struct {
	Rotation int32 `json:"rotation"`
}

func rotationKey(key *v1alpha1.ClientKey) string { return "key/" + key.Name }

// GrantCaps joins the caps of a ClientKey's pools and filesystems into caps that reach those and nothing else.
func GrantCaps(pools, filesystems []cephx.Caps, mode v1alpha1.Access) cephx.Caps {
	var mon, mgr, mds, osd []string
	for _, caps := range pools {
		osd = append(osd, caps.OSD)
	}
	switch {
	case len(pools) > 0 && mode != v1alpha1.ReadOnly:
		// The profile also lets a writer fence the one before it.
		mon = []string{"profile rbd"}
	case len(pools) > 0 || len(filesystems) == 0:
		mon = []string{"allow service mon r", "allow service osd r"}
	}
	for _, caps := range filesystems {
		mon, mds, osd = append(mon, caps.Mon), append(mds, caps.MDS), append(osd, caps.OSD)
		if caps.Mgr != "" {
			mgr = append(mgr, caps.Mgr)
		}
	}
	return cephx.Caps{Mon: strings.Join(mon, ", "), Mgr: strings.Join(mgr, ", "), MDS: strings.Join(mds, ", "), OSD: strings.Join(osd, ", ")}
}

// EnsureClientKey makes a ClientKey's key, corrects its caps, and replaces it when spec.rotation has grown. It returns
// the data of the client's Secret.
func (k Keys) EnsureClientKey(ctx context.Context, key *v1alpha1.ClientKey, caps cephx.Caps) (map[string][]byte, error) {
	entry, err := k.Ensure(ctx, "client."+clientUser(key), caps)
	if err == nil && key.Spec.Rotation > 0 {
		entry, err = k.rotate(ctx, key, entry, caps)
	}
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		"userID": []byte(clientUser(key)), "key": []byte(entry.Key), "monitors": []byte(strings.Join(k.monitors, ",")),
		"ceph.conf": cephx.Conf(k.fsid, k.monitors), "keyring": cephx.Keyring(entry),
	}, nil
}

func (k Keys) rotate(ctx context.Context, key *v1alpha1.ClientKey, entry cephx.Entry, caps cephx.Caps) (cephx.Entry, error) {
	last, recordErr := client.Record[rotationRecord](ctx, k.ceph, rotationKey(key))
	monmap, monErr := k.ceph.MonMap(ctx)
	if err := cmp.Or(recordErr, monErr); err != nil || (last != nil && last.Rotation >= key.Spec.Rotation) {
		return entry, err
	}
	entry.Key = cephx.NewKey(monmap.NewKeyType())
	return entry, k.writer.Do(ctx,
		Import(cephx.Keyring(cephx.Entry{Entity: entry.Entity, Key: entry.Key, Caps: caps})),
		client.SetRecord(rotationKey(key), rotationRecord{key.Spec.Rotation}))
}

// RevokeClientKey returns nil if there is no such key.
func (k Keys) RevokeClientKey(ctx context.Context, key *v1alpha1.ClientKey) error {
	if err := k.Revoke(ctx, "client."+clientUser(key)); err != nil || key.Spec.Rotation == 0 {
		return err
	}
	return k.writer.Do(ctx, client.RemoveRecord(rotationKey(key)))
}
