package cluster

import (
	"math"

	"github.com/fxamacker/cbor/v2"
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

// key returns where a record is kept. Its name, which may be a user's, cannot be read from that.
func (c *Cluster) key(kind, name string) string { return kind + ":" + c.names.Digest([]byte(name)) }

func (c *Cluster) seal(key string, value any) []byte {
	return c.cipher.Seal(encode(value), []byte(key))
}

func open[T any](c *Cluster, key string, sealed []byte) (value T, err error) {
	plain, err := c.cipher.Open(sealed, []byte(key))
	if err != nil {
		return value, err
	}
	return decode[T](plain)
}
