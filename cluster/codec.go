package cluster

import (
	"math"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// Records and messages are CBOR, which carries a message's JSON byte for byte. A reader
// skips the fields that it does not know, so replicas of two versions can work together.
var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeUnixMicro}.EncMode())
	decoding = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode())
)

// must is for what fails only on a type or an option that is wrong in the code.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encode(value any) []byte { return must(encoding.Marshal(value)) }

func decode[T any](data []byte) (value T, err error) {
	err = decoding.Unmarshal(data, &value)
	return value, err
}

// keyList is the ids of a replica's secrets, oldest first, with commas.
type keyList string

func listKeys(keys seal.Keys) keyList {
	var ids []string
	for _, key := range slices.Backward(keys) {
		ids = append(ids, key.ID)
	}
	return keyList(strings.Join(ids, ","))
}

// fits reports whether two replicas can work together: one may have had rotations that the other has not.
func (l keyList) fits(other keyList) bool {
	return strings.HasPrefix(string(l), string(other)) || strings.HasPrefix(string(other), string(l))
}

func (l keyList) rotations() int { return strings.Count(string(l), ",") }

// key returns where a record is kept. Its name, which may be a user's, cannot be read from that.
func (c *Cluster) key(kind, name string) string { return kind + ":" + c.names.Digest([]byte(name)) }

func (c *Cluster) seal(key string, value any) []byte {
	return c.cipher.SealAsOf(c.Behind(), encode(value), []byte(key))
}

func open[T any](c *Cluster, key string, sealed []byte) (value T, err error) {
	plain, err := c.cipher.Open(sealed, []byte(key))
	if err != nil {
		return value, err
	}
	return decode[T](plain)
}
