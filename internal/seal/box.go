package seal

import (
	"encoding/base64"
	"encoding/json/v2"
	"strings"
)

// Box seals values of one type that a client holds for the gateway. The client can
// neither read nor change them. The text has the form v1.KEY-ID.BASE64URL.
type Box[T any] struct{ cipher *Cipher }

// NewBox returns the box for a purpose.
func NewBox[T any](secrets Secrets, purpose Purpose) *Box[T] {
	return &Box[T]{NewCipher(secrets, purpose)}
}

// Seal returns a text that opens only with the same binding.
func (b *Box[T]) Seal(value T, binding []byte) (string, error) { return b.SealAsOf(0, value, binding) }

// SealAsOf is Seal with the secret of so many rotations ago.
func (b *Box[T]) SealAsOf(rotations int, value T, binding []byte) (string, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	sealed := b.cipher.SealAsOf(rotations, plain, binding)
	return string(sealed[:prefixLength]) + base64.RawURLEncoding.EncodeToString(sealed[prefixLength:]), nil
}

// Open reverses Seal.
func (b *Box[T]) Open(text string, binding []byte) (value T, err error) {
	prefix, encoded := text[:min(len(text), prefixLength)], text[min(len(text), prefixLength):]
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	// The decoder skips line breaks, which would give one value many spellings.
	if err != nil || strings.ContainsAny(encoded, "\r\n") {
		return value, errNotSealed
	}
	plain, err := b.cipher.Open(append([]byte(prefix), sealed...), binding)
	if err == nil {
		err = json.Unmarshal(plain, &value)
	}
	return value, err
}
