package seal

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Box seals values of one type that a client holds for the gateway. The client can
// neither read nor change them. The text has the form v1.KEY-ID.BASE64URL.
type Box[T any] struct{ cipher *Cipher }

// NewBox returns the box for a purpose.
func NewBox[T any](secret string, purpose Purpose) *Box[T] {
	return &Box[T]{NewCipher(secret, purpose)}
}

// Seal returns a text that opens only with the same binding.
func (b *Box[T]) Seal(value T, binding []byte) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	prefix := b.cipher.prefix
	return string(prefix) + base64.RawURLEncoding.EncodeToString(b.cipher.Seal(plain, binding)[len(prefix):]), nil
}

// Open reverses Seal.
func (b *Box[T]) Open(text string, binding []byte) (value T, err error) {
	encoded, ok := strings.CutPrefix(text, string(b.cipher.prefix))
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	// The decoder skips line breaks, which would give one value many spellings.
	if !ok || err != nil || strings.ContainsAny(encoded, "\r\n") {
		return value, errNotSealed
	}
	plain, err := b.cipher.Open(slices.Concat(b.cipher.prefix, sealed), binding)
	if err == nil {
		err = json.Unmarshal(plain, &value)
	}
	return value, err
}
