//go:build linux

package luks

import (
	"errors"

	"keelson.dev/keelson/driver/blockdev"
)

// Inherit adds the first of the keys to a device that another tool has encrypted with one of the others, which goes on
// fitting. It closes that tool's mappings. The device gets the token with NoteReady.
func Inherit(path string, token Token, keys []Key, mappings []string) (*Volume, error) {
	device, err := blockdev.Open(path)
	if err != nil {
		return nil, err
	}
	found, err := readHeader(device, 0, "LUKS")
	if err = errors.Join(err, device.Close()); err != nil {
		return nil, err
	}
	if found == nil {
		return nil, errors.New("the device has no LUKS2 header of the usual size; it is left as it is")
	}
	if other := found.Tokens[tokenID].Type; other != "" && other != tokenType {
		return nil, errors.New("the device's first LUKS token belongs to " + other + "; it is left as it is")
	}
	token.KeyID = keys[0].ID
	volume := &Volume{token, path, device.Size()}
	if _, err := volume.admit(keys); err != nil {
		return nil, err
	}
	for _, name := range mappings {
		if err := awaitLocked(name); err != nil {
			return nil, err
		}
	}
	return volume, nil
}
