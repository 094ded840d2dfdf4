package outbound

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyTheInternetIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 100.63.255.255 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808",
		false: "0.0.0.0 0.1.2.3 10.1.2.3 100.100.100.200 127.0.0.2 168.63.129.16 169.254.169.254 172.31.0.1 192.0.0.192 192.168.0.1 198.18.0.1 224.0.0.1 " +
			"255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2002:a00:1:: fd00:ec2::254 fe80::1%eth0 fec0::1 ff02::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if IsPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: public is %v", address, !want)
			}
		}
	}
}

func TestAGuardAllowsOnlyTheNetworksThatAreListed(t *testing.T) {
	g := NewGuard(new(http.Transport), []netip.Prefix{netip.MustParsePrefix("10.20.0.0/16"), netip.MustParsePrefix("fd00:1::/32")})
	for want, addresses := range map[bool]string{
		true:  "1.1.1.1 10.20.0.1 ::ffff:10.20.255.255 fd00:1::5",
		false: "10.21.0.1 127.0.0.1 169.254.169.254 ::ffff:169.254.169.254 fd00:2::5 fd00:1::5%eth0 fe80::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if g.Allows(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: allowed is %v", address, !want)
			}
		}
	}
}
