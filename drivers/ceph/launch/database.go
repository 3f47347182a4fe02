package launch

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/drivers/ceph/bluestore"
)

// An OSD is always formatted without a database, and gets it afterwards, so a new OSD and an old one take the same steps.
//
// Until the OSD has been opened with its new database, the data device still has all of the metadata, and the work can start
// again. From then on the metadata there is stale, and opening the OSD without its database would destroy it. The data
// device's label therefore records each step before the next begins.

const databaseLink = "block.db"

// errStrangeDatabase is for what another tool has left, for example after moving the metadata back. It is stale.
var errStrangeDatabase = errors.New("a device holds a database with this OSD's UUID that Keelson did not add; it is left as it is")

// mayFormatDatabase is given the label on the database's device, or on what that decrypts to. It is nil if there is none.
func mayFormatDatabase(state bluestore.DatabaseState, label *blockdev.Label) (bool, error) {
	formatted := label != nil && label.Formatted
	switch {
	case state.Attached() && !formatted:
		return false, errors.New("the OSD has a database, but the device that should hold it does not; both are left as they are")
	case state == bluestore.NoDatabase && formatted:
		return false, errStrangeDatabase
	case state.Attached():
		return false, nil
	}
	return true, nil
}

// attachDatabase links the OSD's database into its folder, and returns nil if it has none.
func (l *launcher) attachDatabase(data *device) (*device, error) {
	label, _, err := data.bluestoreLabel()
	if label == nil || (!label.Database.Attached() && l.OSD.Database == nil) {
		return nil, err
	}
	find := findDisk
	if label.Database.Attached() {
		find = awaitDisk
	}
	db, err := find(blockdev.Member{DeviceID: l.OSD.UUID, Role: blockdev.Database}, cmp.Or(l.OSD.Database, &Database{}).Link)
	if db != nil && data.volume != nil {
		err = db.unlock(!label.Database.Attached())
	}
	if db == nil || err != nil {
		return nil, err
	}
	found, err := db.label()
	if err = errors.Join(err, os.Chown(db.path, l.uid, l.gid)); err != nil {
		return nil, err
	}
	format, err := mayFormatDatabase(label.Database, found)
	if errors.Is(err, errStrangeDatabase) {
		log.Print(err)
		return nil, nil
	} else if format {
		err = l.addDatabase(data, db)
	}
	if err != nil {
		return nil, fmt.Errorf("osd.%s cannot use its database: %w", l.ID, err)
	}
	if err := link(l.dataDir(), databaseLink, db); err != nil || label.Database == bluestore.DatabaseFilled {
		return db, err
	}
	return db, l.fillDatabase(data, db)
}

func (l *launcher) addDatabase(data, db *device) error {
	log.Printf("Adding a database to osd.%s", l.ID)
	if err := data.setLabelKey(bluestore.DatabaseAdding.Setting()); err != nil {
		return err
	}
	if err := l.resetToClaim(db); err != nil {
		return err
	}
	_, err := run("ceph-bluestore-tool", "bluefs-bdev-new-db", "--no-mon-config", "--path", l.dataDir(), "--dev-target", db.path)
	return err
}

// fillDatabase moves the metadata that is on the data device. BlueFS can be interrupted in that.
func (l *launcher) fillDatabase(data, db *device) error {
	// Ceph leaves the cluster out of a database's label.
	if err := db.setLabelKey(bluestore.ClusterSetting(l.FSID)); err != nil {
		return err
	}
	if err := data.setLabelKey(bluestore.DatabaseAdded.Setting()); err != nil {
		return err
	}
	if _, err := run("ceph-bluestore-tool", "bluefs-bdev-migrate", "--no-mon-config", "--path", l.dataDir(),
		"--devs-source", filepath.Join(l.dataDir(), BlockFile), "--dev-target", filepath.Join(l.dataDir(), databaseLink)); err != nil {
		// The OSD works all the same, and Ceph reports the spill-over. The next start tries again.
		log.Printf("The metadata of osd.%s stays partly on its data device: %v", l.ID, err)
		return nil
	}
	return data.setLabelKey(bluestore.DatabaseFilled.Setting())
}
