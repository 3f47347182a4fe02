package topology

import (
	"cmp"
	"errors"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
)

func checkClaims(claims *v1alpha1.Claims) error {
	if err := v1alpha1.CheckSize("claims.size", &claims.Size); err != nil {
		return err
	}
	if claims.Size.Value() < v1alpha1.SmallestDisk {
		return errors.New("claims.size must be at least 2Gi")
	}
	return nil
}

func (n Node) claimSetName() string { return cmp.Or(n.ClaimSet, &v1alpha1.ClaimSet{}).Name }

// HasClaimSetOf reports whether a claim is one of those of the node's claim set.
func (n Node) HasClaimSetOf(claim string) bool {
	return n.ClaimSet != nil && strings.HasPrefix(claim, n.ClaimSet.Name+"-")
}

func (n Node) isOwnVolume(disk *v1alpha1.DiskStatus) bool {
	return disk.VolumeOf != nil && n.ClaimSet != nil && disk.VolumeOf.Cluster == n.ClaimSet.Cluster && n.HasClaimSetOf(disk.VolumeOf.Claim)
}

// isStray is true of a disk that is no device of this node's, whatever its label says. A cloud's volume shows as a plain disk for
// a moment, before a pod has it and afterwards. A node that is down goes on showing the volumes that have left it.
func (n Node) isStray(disk *v1alpha1.DiskStatus) bool {
	return (n.ClaimSet != nil || disk.VolumeOf != nil) && !n.isOwnVolume(disk)
}

// standsBy is true of a node that is to keep its data on claims, and has none. It may vanish, so it gets no daemon.
func (n Node) standsBy() bool { return n.Entry != nil && n.Entry.onClaims && n.ClaimSet == nil }

// useOf gives a node with a claim set none of its own disks, which would be left behind when the set moved.
func (n Node) useOf(disk *v1alpha1.DiskStatus) use {
	switch {
	case n.ClaimSet == nil:
		return cmp.Or(n.Entry.useOf(disk), n.useOfCarved(disk))
	case n.isOwnVolume(disk) && n.Entry != nil && n.Entry.Claims != nil && disk.VolumeOf.Index < cmp.Or(n.Entry.Claims.Count, 1):
		return use{group: &n.Entry.groups[len(n.Entry.groups)-1]}
	}
	return use{}
}
