package catalog

import (
	"crypto/aes"
	"crypto/cipher"
	"path"

	"golang.org/x/crypto/scrypt"
)

// sealer encrypts records with AES-256-GCM. A record's key in the catalog is authenticated with it, so a record that is
// copied to another namespace's folder does not open.
type sealer struct {
	password string
	// ciphers has one for each origin, whose random ID is the salt.
	ciphers map[string]cipher.AEAD
}

func newSealer(password string) sealer { return sealer{password, map[string]cipher.AEAD{}} }

func (s sealer) cipherFor(key string) (cipher.AEAD, error) {
	origin := path.Base(path.Dir(key))
	if known := s.ciphers[origin]; known != nil {
		return known, nil
	}
	// A guess at the password costs about as much here as it does against restic's own key.
	secret, err := scrypt.Key([]byte(s.password), []byte("keelson catalog 1 "+origin), 1<<15, 8, 5, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	s.ciphers[origin], err = cipher.NewGCMWithRandomNonce(block)
	return s.ciphers[origin], err
}

func (s sealer) close(key string, text []byte) ([]byte, error) {
	aead, err := s.cipherFor(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, text, []byte(key)), nil
}

func (s sealer) open(key string, sealed []byte) ([]byte, error) {
	aead, err := s.cipherFor(key)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, sealed, []byte(key))
}
