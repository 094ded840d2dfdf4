package config

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Words is a list, which can be written without brackets if it has one entry.
type Words []string

// Rate is a number of calls in a time, written as in 100/minute or 20/10s.
type Rate struct {
	Count int
	Per   time.Duration
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rate) UnmarshalText(text []byte) error {
	count, per, _ := strings.Cut(strings.ReplaceAll(string(text), " ", ""), "/")
	units := map[string]string{"s": "1s", "second": "1s", "m": "1m", "min": "1m", "minute": "1m", "h": "1h", "hour": "1h", "d": "24h", "day": "24h"}
	r.Count, _ = strconv.Atoi(count)
	if r.Per, _ = time.ParseDuration(cmp.Or(units[per], per)); r.Count <= 0 || r.Per < time.Second || r.Per > 31*24*time.Hour {
		return errors.New("a number of calls in a time from a second to 31 days, such as 100/minute or 20/10s")
	}
	return nil
}

// Span is a length of time that can be written in days too, as in 90d.
type Span time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Span) UnmarshalText(text []byte) error {
	number, inDays := strings.CutSuffix(string(text), "d")
	if inDays {
		number += "h"
	}
	const century = 100 * 365 * 24 * time.Hour
	d, err := time.ParseDuration(number)
	if inDays {
		d = min(d, century/24+1) * 24
	}
	if err != nil || d <= 0 || d > century {
		return errors.New("a length of time such as 15m, 8h or 30d")
	}
	*s = Span(d)
	return nil
}

// Size is a number of bytes, written as in 32MiB or 500kB.
type Size int

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops commas, and would take 1,5MB for 15 MB.
	if err != nil || n == 0 || n > math.MaxInt32 || strings.Contains(string(text), ",") {
		return errors.New("a size below 2GiB, such as 32MiB")
	}
	*s = Size(n)
	return nil
}

func (s Size) String() string {
	switch {
	case s%(1<<20) == 0:
		return strconv.Itoa(int(s>>20)) + " MiB"
	case s%(1<<10) == 0:
		return strconv.Itoa(int(s>>10)) + " KiB"
	}
	return strconv.Itoa(int(s)) + " bytes"
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (n *Network) UnmarshalText(text []byte) (err error) {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(addr, addr.BitLen())
		return nil
	}
	if n.Prefix, err = netip.ParsePrefix(string(text)); err != nil {
		return errors.New("an IP address, or a range such as 10.0.0.0/8")
	}
	return nil
}

// IsLoopback reports whether a host name or IP address means this machine alone.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || err == nil && addr.Unmap().IsLoopback()
}
