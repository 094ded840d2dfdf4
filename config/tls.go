package config

import (
	"crypto/tls"
	"crypto/x509"
	"time"
)

// TLS is how the gateway checks a server's certificate, and its own certificate.
type TLS struct {
	CA         string `yaml:"ca" json:"-"`
	Cert       string `yaml:"cert" json:"-"`
	Key        string `yaml:"key" json:"-"`
	ServerName string `yaml:"serverName"`

	// PEM is what the three files hold.
	PEM struct{ CA, Cert, Key string }
}

// ListenerTLS is the certificate that the gateway shows to clients.
type ListenerTLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`

	Certificate *tls.Certificate // nil for plain HTTP
}

// Config returns the settings for connecting, or nil for the usual ones.
func (t *TLS) Config() *tls.Config {
	if *t == (TLS{}) {
		return nil
	}
	c := &tls.Config{ServerName: t.ServerName}
	if t.PEM.CA != "" {
		c.RootCAs = x509.NewCertPool()
		c.RootCAs.AppendCertsFromPEM([]byte(t.PEM.CA))
	}
	if pair, err := t.pair(); err == nil {
		c.Certificates = []tls.Certificate{pair}
	}
	return c
}

func (t *TLS) pair() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(t.PEM.Cert), []byte(t.PEM.Key))
}

// readTLS reads and checks the files of a tls section.
func (l *loader) readTLS(t *TLS, dir string, fault faulter) {
	whole := true
	read := func(key, path string) string {
		if path == "" || l.SkipServers {
			return ""
		}
		text, err := l.read(absolute(dir, path))
		if err != nil {
			whole = false
			fault("tls."+key, "must be the path of a PEM file: %v", err) // and is not quoted, since it may be the key itself
		}
		return string(text)
	}
	t.PEM.CA, t.PEM.Cert, t.PEM.Key = read("ca", t.CA), read("cert", t.Cert), read("key", t.Key)
	switch _, err := t.pair(); {
	case (t.Cert == "") != (t.Key == ""):
		fault("tls", "needs both cert and key, or neither")
	case !whole || l.SkipServers:
	case t.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(t.PEM.CA)):
		fault("tls.ca", "holds no certificate in PEM form")
	case t.Cert != "" && err != nil:
		fault("tls", "has a cert and a key that cannot be used: %v", err)
	}
}

func (l *loader) checkListenerTLS(fault faulter) {
	own := &l.config.TLS
	t := TLS{Cert: own.Cert, Key: own.Key}
	if l.readTLS(&t, l.dir, fault); l.places["tls"].key != "" && own.Cert == "" {
		fault("tls", "needs cert and key: remove it to serve plain HTTP")
	} else if pair, err := t.pair(); err == nil && time.Now().After(pair.Leaf.NotAfter) {
		fault("tls.cert", "expired at %s", pair.Leaf.NotAfter.UTC().Format(time.RFC3339))
	} else if err == nil {
		own.Certificate = &pair
	}
}
