package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// certificate writes NAME.pem and NAME.key, and returns a pool that trusts them.
func certificate(t *testing.T, dir, name string) (tls.Certificate, *x509.CertPool) {
	cert, key := filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key")
	if err := backing.WriteCertificate(cert, key); err != nil {
		t.Fatal(err)
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(must(os.ReadFile(cert)))
	return must(tls.LoadX509KeyPair(cert, key)), pool
}

func TestTLSBothWays(t *testing.T) {
	t.Parallel()
	d := configure(t, "")
	_, trust := certificate(t, d.dir, "own")
	_, clients := certificate(t, d.dir, "client")
	pair, _ := certificate(t, d.dir, "server")
	server := httptest.NewUnstartedServer(puppet.New(puppet.Options{}))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() })
	d.write("gateway.yaml", strings.ReplaceAll(`dataDir: data
tls: {cert: own.pem, key: own.key}
mcpServers:
  good: {url: URL, tls: {ca: server.pem, cert: client.pem, key: client.key}}
  nameless: {url: URL, tls: {ca: server.pem}}
  trusting: {url: URL, tls: {cert: client.pem, key: client.key}}`, "URL", server.URL+"/mcp"))
	d.launch().awaitOutput("TEMPLATES")
	contains(t, d.url, "https://")
	contains(t, d.output.String(), "unknown authority", "error: server nameless")

	call := func() (string, error) {
		c := d.stranger(modern, d.token("ann"))
		client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trust}, DisableKeepAlives: true}}
		resp, err := client.Do(c.newRequest(t.Context(), http.MethodPost, c.message("", "tools/call", toolParams("good__run", puppet.Script{Say: "hello"}))))
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		return string(must(io.ReadAll(resp.Body))), nil
	}
	contains(t, must(call()), `"text":"hello"`)
	_, trust = certificate(t, d.dir, "own")
	eventually(t, "the renewed certificate", func() bool { _, err := call(); return err == nil })
}
