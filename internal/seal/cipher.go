package seal

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"errors"

	"golang.org/x/crypto/chacha20poly1305"
)

var errNotSealed = errors.New("the value was changed, or was not sealed for this use")

// Cipher seals bytes. The result starts with v1.KEY-ID. and a random nonce.
type Cipher struct {
	prefix []byte
	aead   cipher.AEAD
}

// NewCipher returns the cipher for a purpose.
func NewCipher(secret string, purpose Purpose) *Cipher {
	key := Derive(secret, purpose)
	aead, err := chacha20poly1305.NewX(key.Bytes)
	if err != nil {
		panic(err) // only for a key of another length
	}
	return &Cipher{[]byte("v1." + key.ID + "."), aead}
}

// Seal returns bytes that open only with the same binding.
func (c *Cipher) Seal(plain, binding []byte) []byte {
	start, end := len(c.prefix), len(c.prefix)+c.aead.NonceSize()
	sealed := make([]byte, end, end+len(plain)+c.aead.Overhead())
	copy(sealed, c.prefix)
	rand.Read(sealed[start:])
	return c.aead.Seal(sealed, sealed[start:], plain, binding)
}

// Open reverses Seal.
func (c *Cipher) Open(sealed, binding []byte) ([]byte, error) {
	sealed, ours := bytes.CutPrefix(sealed, c.prefix)
	if size := c.aead.NonceSize(); ours && len(sealed) >= size {
		if plain, err := c.aead.Open(nil, sealed[:size], sealed[size:], binding); err == nil {
			return plain, nil
		}
	}
	return nil, errNotSealed
}
