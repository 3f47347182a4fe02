// Package catalog keeps the list of the backups in a target. The data itself is in restic repositories; the catalog lets the
// operator see what they hold without starting a pod.
//
// A backup has one record, which is written after all of its data, and again only to note damage. Each Kubernetes cluster writes under
// its own ID, the origin, so that clusters which share a target never write to the same object:
//
//	catalog/NAMESPACE/ORIGIN/ID    a record
//	catalog/_origins/ORIGIN/check  proves the password before there is a record
//	ORIGIN/NAMESPACE/              a restic repository
package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/kit"
)

const (
	top = "catalog"
	// origins stands in the place of a namespace, which cannot have such a name.
	origins      = "_origins"
	recordFormat = 1
)

// Record describes one complete backup.
type Record struct {
	Format    int    `json:"format"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Policy    string `json:"policy"`
	v1alpha1.RestorePoint
}

func (r *Record) key() string { return path.Join(top, r.Namespace, r.Origin, r.ID) }

// Repository returns the path of the restic repository that holds a namespace's data.
func Repository(origin, namespace string) string { return origin + "/" + namespace }

// Catalog is that of one target. It remembers the records that it has read.
type Catalog struct {
	folder *remote.Folder
	origin string
	// turn is held through each exchange with the target, so that an older listing never undoes a newer write.
	turn *semaphore.Weighted
	seal sealer

	mu sync.Mutex
	// records and unreadable hold what was found under each key. listed is when the whole catalog was last read.
	records    map[string]*Record
	unreadable map[string]error
	// etags holds the version of each object that has been read.
	etags  map[string]string
	listed time.Time
}

// New returns the catalog in a folder. origin is the ID of this Kubernetes cluster.
func New(folder *remote.Folder, origin, password string) *Catalog {
	return &Catalog{
		folder: folder, origin: origin, turn: semaphore.NewWeighted(1), seal: newSealer(password),
		records: map[string]*Record{}, unreadable: map[string]error{}, etags: map[string]string{},
	}
}

func (c *Catalog) inTurn(ctx context.Context, exchange func() error) error {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return remote.Explain(err)
	}
	defer c.turn.Release(1)
	return exchange()
}

// Refresh reads the whole catalog, and checks the password.
func (c *Catalog) Refresh(ctx context.Context) error {
	return c.inTurn(ctx, func() error {
		if err := c.read(ctx, top); err != nil {
			return err
		}
		proofs, failures := c.In(origins)
		// Another cluster with another password, or a damaged proof, must not keep this one from its own backups.
		if len(proofs) == 0 && len(failures) > 0 && len(c.All()) == 0 {
			return kit.Stalled(string(remote.ErrWrongPassword), "The PASSWORD in the Secret does not open the backups in this target. "+
				"Put the right one there. To start afresh with another password, use another prefix in the url")
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.listed = time.Now()
		return nil
	})
}

const proofID = "check"

// Join writes this cluster's proof of the password, unless Refresh has found it. A cluster that only restores can do without.
func (c *Catalog) Join(ctx context.Context) error {
	if c.Find(origins, c.origin, proofID) != nil {
		return nil
	}
	return c.Add(ctx, &Record{Namespace: origins, RestorePoint: v1alpha1.RestorePoint{ID: proofID, TakenAt: new(metav1.Now().Rfc3339Copy())}})
}

// Joined returns when a cluster first wrote to the target. It is zero if that is not known.
func (c *Catalog) Joined(origin string) time.Time {
	if proof := c.Find(origins, origin, proofID); proof != nil && proof.TakenAt != nil {
		return proof.TakenAt.Time
	}
	return time.Time{}
}

// IsDamaged reports whether a record is there, and cannot be read.
func (c *Catalog) IsDamaged(namespace, origin, id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unreadable[path.Join(top, namespace, origin, id)] != nil
}

// RefreshNamespace reads one namespace's part of the catalog.
func (c *Catalog) RefreshNamespace(ctx context.Context, namespace string) error {
	return c.inTurn(ctx, func() error { return c.read(ctx, path.Join(top, namespace)) })
}

// read fetches the records that are new, and forgets those that have gone. It keeps what it has fetched even if it fails.
func (c *Catalog) read(ctx context.Context, below string) error {
	present := map[string]bool{}
	for entry, err := range c.folder.List(ctx, below) {
		if err != nil {
			return remote.Explain(err)
		}
		// Anything else was not written by Keelson.
		if strings.Count(entry.Name, "/") != 3 {
			continue
		}
		c.mu.Lock()
		etag, known := c.etags[entry.Name]
		c.mu.Unlock()
		if !known || etag != entry.ETag {
			sealed, err := c.folder.Read(ctx, entry.Name)
			if remote.IsMissing(err) {
				continue
			} else if err != nil {
				return remote.Explain(err)
			}
			record, err := c.decode(entry.Name, sealed)
			c.note(entry.Name, record, err)
			c.mu.Lock()
			c.etags[entry.Name] = entry.ETag
			c.mu.Unlock()
		}
		present[entry.Name] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	hasGone := func(key string) bool { return strings.HasPrefix(key, below+"/") && !present[key] }
	maps.DeleteFunc(c.records, func(key string, _ *Record) bool { return hasGone(key) })
	maps.DeleteFunc(c.unreadable, func(key string, _ error) bool { return hasGone(key) })
	maps.DeleteFunc(c.etags, func(key, _ string) bool { return hasGone(key) })
	return nil
}

func (c *Catalog) decode(key string, sealed []byte) (*Record, error) {
	text, err := c.seal.open(key, sealed)
	if err != nil {
		return nil, errors.New(key + " is damaged, or was written with another password")
	}
	record := &Record{}
	if json.Unmarshal(text, record) != nil || record.Format != recordFormat || record.key() != key {
		return nil, errors.New(key + " was written by a later version of Keelson")
	}
	return record, nil
}

// note takes a record, an error, or neither for a key that has gone.
func (c *Catalog) note(key string, record *Record, unreadable error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.records, key)
	delete(c.unreadable, key)
	delete(c.etags, key)
	if record != nil {
		c.records[key] = record
	} else if unreadable != nil {
		c.unreadable[key] = unreadable
	}
}

// Add stores the record of a backup that this cluster has taken.
func (c *Catalog) Add(ctx context.Context, record *Record) error {
	return c.inTurn(ctx, func() error { return c.write(ctx, record) })
}

func (c *Catalog) write(ctx context.Context, record *Record) error {
	record.Format, record.Origin = recordFormat, c.origin
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	sealed, err := c.seal.close(record.key(), text)
	if err != nil {
		return err
	}
	if err := c.folder.Write(ctx, record.key(), sealed); err != nil {
		return remote.Explain(err)
	}
	c.note(record.key(), record, nil)
	return nil
}

// Remove deletes the record of a backup that this cluster has taken.
func (c *Catalog) Remove(ctx context.Context, namespace, id string) error {
	key := path.Join(top, namespace, c.origin, id)
	return c.inTurn(ctx, func() error {
		if err := c.folder.Remove(ctx, key); err != nil {
			return remote.Explain(err)
		}
		c.note(key, nil, nil)
		return nil
	})
}

// Listed returns when Refresh has last succeeded. While that is zero, the absence of a record says nothing.
func (c *Catalog) Listed() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listed
}

// Find returns nil if there is no such record. Records must not be changed.
func (c *Catalog) Find(namespace, origin, id string) *Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records[path.Join(top, namespace, origin, id)]
}

// In returns a namespace's records, the newest first, and says what is wrong with those that cannot be read.
func (c *Catalog) In(namespace string) (records []*Record, unreadable []string) {
	prefix := path.Join(top, namespace) + "/"
	return c.matching(func(key string) bool { return strings.HasPrefix(key, prefix) })
}

func isBackup(key string) bool { return !strings.HasPrefix(key, top+"/_") }

// All returns the records of all namespaces, the newest first.
func (c *Catalog) All() []*Record {
	records, _ := c.matching(isBackup)
	return records
}

// Unreadable says what is wrong with each record that cannot be read.
func (c *Catalog) Unreadable() []string {
	_, unreadable := c.matching(isBackup)
	return unreadable
}

func (c *Catalog) matching(wanted func(key string) bool) (records []*Record, unreadable []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, record := range c.records {
		if wanted(key) {
			records = append(records, record)
		}
	}
	for key, err := range c.unreadable {
		if wanted(key) {
			unreadable = append(unreadable, err.Error())
		}
	}
	slices.Sort(unreadable)
	slices.SortFunc(records, func(a, b *Record) int { return NewestFirst(&a.RestorePoint, &b.RestorePoint) })
	return records, unreadable
}

// NewestFirst orders restore points. Those that have not begun come last.
func NewestFirst(a, b *v1alpha1.RestorePoint) int {
	times := func(p *v1alpha1.RestorePoint) (taken, completed int64) {
		if p.TakenAt != nil {
			taken = p.TakenAt.Unix()
		}
		if p.CompletedAt != nil {
			completed = p.CompletedAt.Unix()
		}
		return taken, completed
	}
	aTaken, aCompleted := times(a)
	bTaken, bCompleted := times(b)
	return cmp.Or(cmp.Compare(bTaken, aTaken), cmp.Compare(bCompleted, aCompleted), cmp.Compare(a.ID, b.ID))
}
