// Package seal derives a key for each purpose from the gateway's one secret.
package seal

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// Purpose names what a key is for. Stored data depends on these strings.
type Purpose string

// The purposes.
const (
	Tokens        Purpose = "tokens v1"
	AuditChain    Purpose = "audit chain v1"
	Checkpoints   Purpose = "audit checkpoint v1"
	AuditCuts     Purpose = "audit cut v1"
	Rounds        Purpose = "request state v1"
	Tasks         Purpose = "task id v1"
	Shared        Purpose = "shared state v1"
	SharedNames   Purpose = "shared names v1"
	ConfigDigest  Purpose = "config digest v1"
	Registry      Purpose = "registry v1"
	Vault         Purpose = "vault v1"
	Logins        Purpose = "login tokens v1"
	SignIns       Purpose = "sign-in cookie v1"
	ConnectLinks  Purpose = "connect link v1"
	ConnectRounds Purpose = "connect state v1"
	OmniRounds    Purpose = "omni state v1"
	Assertions    Purpose = "assertion key v1"
	keyID         Purpose = "key id v1"
)

// Key is the key for one purpose. Its ID names the secret that it comes from,
// and is stored beside all that the key signs.
type Key struct {
	ID    string
	Bytes []byte
}

// Digest returns a keyed hash of text, in hex, from which nothing can be guessed about it.
func (k Key) Digest(text []byte) string {
	mac := hmac.New(sha256.New, k.Bytes)
	mac.Write(text)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Derive returns the key for purpose.
func Derive(secret string, purpose Purpose) Key {
	return Key{ID: hex.EncodeToString(derive(secret, keyID)[:4]), Bytes: derive(secret, purpose)}
}

func derive(secret string, purpose Purpose) []byte {
	key, err := hkdf.Key(sha256.New, []byte(secret), []byte("mcp-gateway"), string(purpose), sha256.Size)
	if err != nil {
		panic(err) // only for a length that SHA-256 cannot give
	}
	return key
}
