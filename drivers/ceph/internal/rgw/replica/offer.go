package replica

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/relay"
	"keelson.dev/keelson/kit"
)

// A store has two notes. The other site reads the first, and this site keeps there what it has last read. Their names carry
// the version of an Offer.
func offerNote(store string) string { return "store-v1/" + store + "/offer" }
func seenNote(store string) string  { return "store-v1/" + store + "/seen" }

// Offer is what a site tells the other about a store.
type Offer struct {
	Zone string `json:"zone"`
	// Key names the ClientKey from which the credentials follow.
	Key         string           `json:"key"`
	Credentials mtls.Credentials `json:"credentials"`
	Port        int32            `json:"port"`
	// Since is when the gateways began to log every write. It is empty while they do not.
	Since string `json:"since,omitempty"`
	// Hosts are added by the reader.
	Hosts []string `json:"hosts,omitempty"`
}

// Site returns the way to the gateways that have made the offer.
func (o *Offer) Site() relay.Site {
	site := relay.Site{Credentials: o.Credentials}
	for _, host := range o.Hosts {
		site.Addresses = append(site.Addresses, net.JoinHostPort(host, strconv.Itoa(int(o.Port))))
	}
	return site
}

func readOffer(ctx context.Context, from driver.NoteReader, note string) (*Offer, error) {
	notes, err := from.ReadNotes(ctx, note)
	offer := &Offer{}
	if notes[note] == nil {
		return nil, err
	} else if json.Unmarshal(notes[note], offer) != nil || uuid.Validate(offer.Zone) != nil {
		return nil, errors.New("the store's offer to replicate is damaged")
	}
	return offer, nil
}

// Offers returns this site's offer and the other's. Either may be nil.
func Offers(ctx context.Context, notes driver.NoteReader, store string) (own, other *Offer, _ error) {
	own, ownErr := readOffer(ctx, notes, offerNote(store))
	other, err := readOffer(ctx, notes, seenNote(store))
	return own, other, errors.Join(ownErr, err)
}

func write(ctx context.Context, notes driver.Notes, note string, have, want *Offer) error {
	// Offers are plain data, which always encodes.
	old, _ := json.Marshal(have)
	text, _ := json.Marshal(want)
	if slices.Equal(old, text) {
		return nil
	}
	return notes.WriteNote(ctx, note, text)
}

// monitored is the other site's cluster, as package peer gives it.
type monitored interface{ Monitors() []string }

// Exchange stores this site's offer, and remembers the other's.
func Exchange(ctx context.Context, notes driver.Notes, store string, offer Offer, terms driver.Terms) error {
	own, seen, err := Offers(ctx, notes, store)
	if err != nil {
		return err
	}
	if offer.Key, offer.Port = terms.Key, terms.Port; terms.Serving && own != nil && own.Zone == offer.Zone && own.Since != "" {
		offer.Since = own.Since
	} else if terms.Serving {
		offer.Since = gateway.Now()
	}
	if err := write(ctx, notes, offerNote(store), own, &offer); err != nil || terms.Remote == nil {
		return err
	}
	theirs, err := readOffer(ctx, terms.Remote, offerNote(store))
	if err != nil {
		return err
	} else if theirs == nil {
		return kit.Waiting("NoReplica", "Waiting for the other site to have the ObjectStore %s too, with spec.replication", store)
	}
	// The port is open on every node, and those of the monitors are known to be within reach.
	theirs.Hosts = nil
	for _, monitor := range terms.Remote.(monitored).Monitors() {
		if address, err := netip.ParseAddrPort(monitor); err == nil {
			theirs.Hosts = append(theirs.Hosts, address.Addr().String())
		}
	}
	return write(ctx, notes, seenNote(store), seen, theirs)
}

// Withdraw removes both notes.
func Withdraw(ctx context.Context, notes driver.Notes, store string) error {
	return errors.Join(notes.WriteNote(ctx, offerNote(store), nil), notes.WriteNote(ctx, seenNote(store), nil))
}
