package catalog

import (
	"context"

	"keelson.dev/keelson/api/v1alpha1"
)

// begun stands in the place of a namespace for the notes of backups that have no record yet. Data is only ever taken for abandoned
// because of such a note, and never because its record is missing.
const begun = "_begun"

// Begin notes that a backup is about to store data.
func (c *Catalog) Begin(ctx context.Context, namespace, id string) error {
	if c.Find(begun, c.origin, id) != nil {
		return nil
	}
	return c.Add(ctx, &Record{Namespace: begun, Name: namespace, RestorePoint: v1alpha1.RestorePoint{ID: id}})
}

// End removes that note, once the backup has its record or its data has gone.
func (c *Catalog) End(ctx context.Context, id string) error {
	if c.Find(begun, c.origin, id) == nil {
		return nil
	}
	return c.Remove(ctx, begun, id)
}

// Unfinished returns the IDs of the backups that this cluster has begun in a namespace, and that have no record.
func (c *Catalog) Unfinished(ctx context.Context, namespace string) (ids []string, _ error) {
	if err := c.RefreshNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	notes, _ := c.In(begun)
	for _, note := range notes {
		if note.Origin == c.origin && note.Name == namespace && c.Find(namespace, c.origin, note.ID) == nil && !c.IsDamaged(namespace, c.origin, note.ID) {
			ids = append(ids, note.ID)
		}
	}
	return ids, nil
}
