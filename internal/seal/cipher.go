package seal

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"
)

var errNotSealed = errors.New("the value was changed, or was not sealed for this use")

// prefixLength is that of v1.KEY-ID.
const prefixLength = len("v1.") + 8 + len(".")

// Cipher seals bytes with its first key, and opens them with any. The result starts
// with v1.KEY-ID. and a random nonce.
type Cipher struct{ keys []cipherKey }

type cipherKey struct {
	prefix []byte
	aead   cipher.AEAD
}

// NewCipher returns the cipher for a purpose.
func NewCipher(secrets Secrets, purpose Purpose) *Cipher {
	c := new(Cipher)
	for _, key := range secrets.Keys(purpose) {
		aead, err := chacha20poly1305.NewX(key.Bytes)
		if err != nil {
			panic(err) // only for a key of another length
		}
		c.keys = append(c.keys, cipherKey{[]byte("v1." + key.ID + "."), aead})
	}
	return c
}

// Seal returns bytes that open only with the same binding.
func (c *Cipher) Seal(plain, binding []byte) []byte { return c.SealAsOf(0, plain, binding) }

// SealAsOf is Seal with the secret of so many rotations ago.
func (c *Cipher) SealAsOf(rotations int, plain, binding []byte) []byte {
	key := c.keys[rotations]
	end := prefixLength + key.aead.NonceSize()
	sealed := make([]byte, end, end+len(plain)+key.aead.Overhead())
	copy(sealed, key.prefix)
	rand.Read(sealed[prefixLength:])
	return key.aead.Seal(sealed, sealed[prefixLength:], plain, binding)
}

// Open reverses Seal.
func (c *Cipher) Open(sealed, binding []byte) ([]byte, error) {
	for _, key := range c.keys {
		rest, ours := bytes.CutPrefix(sealed, key.prefix)
		if size := key.aead.NonceSize(); ours && len(rest) >= size {
			if plain, err := key.aead.Open(nil, rest[:size], rest[size:], binding); err == nil {
				return plain, nil
			}
		}
	}
	return nil, errNotSealed
}
