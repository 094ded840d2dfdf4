package outbound

import (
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
