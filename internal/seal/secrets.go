package seal

import "slices"

// Secrets is the gateway's secret, with those that it had before. Only Current signs and seals.
type Secrets struct {
	Current string
	// Previous, newest first, still open and verify all that they have sealed and signed.
	Previous []string
	// Revoked only verify audit entries and checkpoints.
	Revoked []string
}

// Key returns the current secret's key for a purpose.
func (s Secrets) Key(purpose Purpose) Key { return Derive(s.Current, purpose) }

// Keys returns the keys that are accepted for a purpose.
func (s Secrets) Keys(purpose Purpose) (keys Keys) {
	all := append([]string{s.Current}, s.Previous...)
	if purpose == AuditChain || purpose == Checkpoints {
		all = append(all, s.Revoked...)
	}
	for _, secret := range all {
		keys = append(keys, Derive(secret, purpose))
	}
	return keys
}

// Keys is the keys for one purpose, newest first.
type Keys []Key

// Find returns the key with this id.
func (k Keys) Find(id string) (Key, bool) {
	if i := slices.IndexFunc(k, func(key Key) bool { return key.ID == id }); i >= 0 {
		return k[i], true
	}
	return Key{}, false
}
