package testnats

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// Nodes is the size of a Deployment.
const Nodes = 3

// Deployment is what the files in deploy/nats need to run on loopback: ports, a
// private authority and the variables. Each user's password is its name.
type Deployment struct {
	Clients []string // the address of each node
	CA      string   // the file of the authority's certificate

	dir    string
	routes []string
}

// DeployedConfig returns the path of deploy/nats/server.conf in this source tree.
func DeployedConfig() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "deploy", "nats", "server.conf")
}

// NewDeployment chooses ports, and writes certificates to dir.
func NewDeployment(dir string) (*Deployment, error) {
	addresses, err := FreeAddresses(2 * Nodes)
	if err != nil {
		return nil, err
	}
	d := &Deployment{Clients: addresses[:Nodes], routes: addresses[Nodes:], dir: dir, CA: filepath.Join(dir, "ca.pem")}
	return d, d.writeCertificates()
}

// NodeName returns the server name of a node.
func NodeName(node int) string { return fmt.Sprintf("n%d", node) }

// Env returns a node's variables, each as NAME=value.
func (d *Deployment) Env(node int) []string {
	path := func(name string) string { return fmt.Sprintf("%q", filepath.Join(d.dir, name)) }
	return []string{
		"NATS_NAME=" + NodeName(node), "NATS_STORE=" + path(NodeName(node)), "NATS_MAX_STORE=4GB",
		"NATS_LISTEN=" + d.Clients[node], "NATS_CLUSTER_LISTEN=" + d.routes[node],
		"NATS_ROUTES=[nats://" + strings.Join(d.routes, ", nats://") + "]",
		"NATS_TLS_CERT=" + path("node.pem"), "NATS_TLS_KEY=" + path("node-key.pem"), "NATS_TLS_CA=" + path("ca.pem"),
		"SYSTEM_PASSWORD=system", "OPERATOR_PASSWORD=operator", "ACME_PASSWORD=acme", "GLOBEX_PASSWORD=globex",
	}
}

// TLSURL returns the URLs at which a user of a Deployment reaches some addresses.
func TLSURL(user string, addresses []string) string {
	prefix := "tls://" + user + ":" + user + "@"
	return prefix + strings.Join(addresses, ","+prefix)
}

func (d *Deployment) writeCertificates() error {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err = errors.Join(caErr, err); err != nil {
		return err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	node := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test node"}, NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}, // a node dials its peers
	}
	caBytes, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	nodeBytes, nodeErr := x509.CreateCertificate(rand.Reader, node, ca, key.Public(), caKey)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(key)
	write := func(name, kind string, data []byte) error {
		return os.WriteFile(filepath.Join(d.dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600)
	}
	return errors.Join(caErr, nodeErr, keyErr,
		write("ca.pem", "CERTIFICATE", caBytes), write("node.pem", "CERTIFICATE", nodeBytes), write("node-key.pem", "PRIVATE KEY", keyBytes))
}
