package backing

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

// Program returns the path of a program, which comes with a package of conda-forge.
func Program(t T, name, pkg string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "this needs "+name+": install it, for example as conda-forge's package "+pkg)
	}
	return path
}

// StartKubernetes starts an API server and the controllers that make pods, and returns the
// path of an admin's kubeconfig. There is no node, so no pod ever runs.
func StartKubernetes(t T) (kubeconfig string) {
	kubectl := Program(t, "kubectl", "kubernetes-client")
	etcd, api, controllers := newServer(t), newServer(t), newServer(t)
	etcd.program(Program(t, "etcd", "etcd"), "--data-dir=data", "--listen-peer-urls=http://"+FreeAddress(),
		"--listen-client-urls=http://"+etcd.Address, "--advertise-client-urls=http://"+etcd.Address)
	etcd.ready = func() error {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", etcd.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	}

	kubeconfig = writeKubernetesFiles(t, api)
	// With no reconciler it publishes no address of its own, and so may have one on loopback.
	api.program(Program(t, "kube-apiserver", "kubernetes-server"), "--etcd-servers=http://"+etcd.Address,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+portOf(api.Address), "--endpoint-reconciler-type=none",
		"--tls-cert-file=cert.pem", "--tls-private-key-file=key.pem", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://"+api.Address, "--service-account-key-file=accounts.pem", "--service-account-signing-key-file=accounts.pem",
		"--service-cluster-ip-range=10.96.0.0/24")
	succeeds := func(args ...string) func() error {
		args = append(args, "--kubeconfig", kubeconfig, "--cache-dir", filepath.Join(api.dir, "cache"))
		return func() error {
			if out, err := exec.CommandContext(context.Background(), kubectl, args...).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		}
	}
	api.ready = succeeds("get", "--raw", "/readyz")

	controllers.program(Program(t, "kube-controller-manager", "kubernetes-server"), "--kubeconfig="+kubeconfig,
		"--secure-port=0", "--leader-elect=false", "--controllers=statefulset,job,serviceaccount,garbagecollector")
	controllers.ready = succeeds("get", "serviceaccount", "default")

	etcd.Start()
	api.Start()
	controllers.Start()
	return kubeconfig
}

// program has the server run a command with no environment, which could name a proxy or a real cluster.
func (s *Server) program(path string, args ...string) {
	s.command = func() *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), path, args...)
		cmd.Env = []string{}
		return cmd
	}
}

func writeKubernetesFiles(t T, api *Server) (kubeconfig string) {
	path := func(name string) string { return filepath.Join(api.dir, name) }
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	token := rand.Text()
	check(t, errors.Join(err, WriteCertificate(path("cert.pem"), path("key.pem")),
		os.WriteFile(path("accounts.pem"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		os.WriteFile(path("kubeconfig"), fmt.Appendf(nil, `apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: cert.pem}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, api.Address, token), 0o600)))
	return path("kubeconfig")
}
