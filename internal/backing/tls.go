package backing

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// StartRedisTLS starts a node that wants TLS and a client certificate, and returns its URL.
func StartRedisTLS(t T) string {
	front := newServer(t)
	cert, key := filepath.Join(front.dir, "cert.pem"), filepath.Join(front.dir, "key.pem")
	check(t, WriteCertificate(cert, key))
	StartRedis(t, "tls-port "+portOf(front.Address), "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+cert)
	return "rediss://:" + Password + "@" + front.Address + "?" + url.Values{"ca_file": {cert}, "cert_file": {cert}, "key_file": {key}}.Encode()
}

// WriteCertificate makes one for 127.0.0.1 that is its own authority.
func WriteCertificate(certPath, keyPath string) error {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(24 * time.Hour), NotBefore: time.Now().Add(-time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "backing " + rand.Text()
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return errors.Join(certErr, keyErr,
		os.WriteFile(certPath, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}
