package seal

import (
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/chacha20poly1305"
)

// Box seals values of one type that a client holds for the gateway. The client can
// neither read nor change them. The text has the form v1.KEY-ID.BASE64URL.
type Box[T any] struct {
	prefix string
	cipher cipher.AEAD
}

// NewBox returns the box for a purpose.
func NewBox[T any](secret string, purpose Purpose) *Box[T] {
	key := Derive(secret, purpose)
	aead, err := chacha20poly1305.NewX(key.Bytes)
	if err != nil {
		panic(err) // only for a key of another length
	}
	return &Box[T]{"v1." + key.ID + ".", aead}
}

// Seal returns a text that opens only with the same binding.
func (b *Box[T]) Seal(value T, binding []byte) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	nonce := make([]byte, b.cipher.NonceSize())
	rand.Read(nonce)
	return b.prefix + base64.RawURLEncoding.EncodeToString(b.cipher.Seal(nonce, nonce, plain, binding)), nil
}

var errNotSealed = errors.New("the value was changed, or was not sealed for this use")

// Open reverses Seal.
func (b *Box[T]) Open(text string, binding []byte) (value T, err error) {
	encoded, ok := strings.CutPrefix(text, b.prefix)
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	size := b.cipher.NonceSize()
	// The decoder skips line breaks, which would give one value many spellings.
	if !ok || err != nil || len(sealed) < size || strings.ContainsAny(encoded, "\r\n") {
		return value, errNotSealed
	}
	plain, err := b.cipher.Open(nil, sealed[:size], sealed[size:], binding)
	if err != nil {
		return value, errNotSealed
	}
	err = json.Unmarshal(plain, &value)
	return value, err
}
