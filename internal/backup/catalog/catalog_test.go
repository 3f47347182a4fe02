package catalog

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/remote"
)

func TestClustersThatShareATarget(t *testing.T) {
	ctx, store := t.Context(), s3mem.New()
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(gofakes3.New(store).Server())
	defer server.Close()
	folder, err := remote.Location{URL: server.URL + "/bucket/", AccessKey: "a", SecretKey: "b"}.Open()
	must(err)
	a, b := New(folder, "a", "word"), New(folder, "b", "word")
	if err := a.Refresh(ctx); !errors.Is(err, remote.ErrRefused) || !a.Listed().IsZero() {
		t.Errorf("without a bucket: %v", err)
	}
	must(store.CreateBucket("bucket"), a.Refresh(ctx), a.Join(ctx), a.Add(ctx, &Record{Namespace: "shop", Name: "secret-name", RestorePoint: v1alpha1.RestorePoint{ID: "1"}}))
	if err := New(folder, "c", "wrong").Refresh(ctx); !errors.Is(err, remote.ErrWrongPassword) {
		t.Errorf("with a wrong password: %v", err)
	}
	must(b.Refresh(ctx), b.Remove(ctx, "shop", "1"), b.Refresh(ctx))
	if found := b.Find("shop", "a", "1"); found == nil || found.Name != "secret-name" {
		t.Errorf("after the other cluster has tried to remove the record, it is %+v", found)
	}

	t.Log("only a backup that this cluster has begun in the namespace, and not recorded, is unfinished")
	must(a.Begin(ctx, "shop", "1"), a.Begin(ctx, "shop", "2"), a.Begin(ctx, "shop", "3"), a.End(ctx, "3"), a.Begin(ctx, "other", "4"), b.Begin(ctx, "shop", "5"))
	restarted := New(folder, "a", "word")
	must(restarted.Refresh(ctx))
	if ids, err := restarted.Unfinished(ctx, "shop"); err != nil || strings.Join(ids, " ") != "2" {
		t.Errorf("the unfinished backups are %v: %v", ids, err)
	}

	t.Log("a record is encrypted, and does not open in another namespace")
	sealed, err := folder.Read(ctx, "catalog/shop/a/1")
	must(err, folder.Write(ctx, "catalog/thief/a/1", sealed), a.Remove(ctx, "shop", "1"), b.Refresh(ctx))
	if _, unreadable := b.In("thief"); strings.Contains(string(sealed), "secret-name") || len(unreadable) != 1 || len(b.All()) != 0 {
		t.Errorf("the records are %v, and the unreadable ones %v", b.All(), unreadable)
	}
}
