package launch

import (
	"errors"
	"path/filepath"
)

// The files with which rbd-mirror reaches the other site.
const (
	PeerConfFile    = "peer.conf"
	PeerKeyringFile = "peer.keyring"
	// PeerKeyringPath is where it finds PeerKeyringFile.
	PeerKeyringPath = confDir + "/" + PeerKeyringFile
)

// Receiver is the part of Settings for rbd-mirror.
type Receiver struct {
	// Site is the other site's name in the pools' lists of peers. rbd-mirror looks for a configuration file of that name.
	Site string `json:"site"`
}

// prepareReceiver puts the daemon's own key where Ceph looks by default. An argument would count for both clusters.
func (l *launcher) prepareReceiver() error {
	return errors.Join(l.install(KeyringFile, filepath.Join(confDir, KeyringFile)), l.install(PeerKeyringFile, PeerKeyringPath),
		l.install(PeerConfFile, filepath.Join(confDir, l.Receiver.Site+".conf")))
}
