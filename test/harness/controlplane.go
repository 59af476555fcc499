package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Admin is the user that the tests act as.
const Admin = "admin"

// Only lifeguard's requests are audited.
var auditPolicy = fmt.Sprintf(`apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- level: Metadata
  users: [%q]
`, names.User(names.Product))

// controlPlane is the processes behind a Cluster that runs on loopback.
type controlPlane struct {
	owner     T
	etcdURL   string
	apiServer *Process
	apiArgs   []string
}

// Start starts etcd, kube-apiserver and kube-controller-manager, until the test ends.
func Start(t T) *Cluster {
	t.Helper()
	c := &Cluster{T: t, Tools: FindTools(t), Dir: TempDir(t)}
	port := FreePort(t)
	token := rand.Text()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	Check(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	Check(t, err)
	c.Rest = &rest.Config{Host: "https://" + Loopback(port), BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
	c.Kubeconfig = c.WriteKubeconfig(Admin, c.Rest)
	c.Clients, err = kube.Connect(c.Rest)
	Check(t, err)

	plane := &controlPlane{owner: t, etcdURL: "http://" + Loopback(FreePort(t))}
	c.plane = plane
	peer := "http://" + Loopback(FreePort(t))
	Spawn(t, filepath.Join(c.Dir, "etcd.log"), c.Tools.Etcd,
		"--data-dir", filepath.Join(c.Dir, "etcd"), "--unsafe-no-fsync", "--quota-backend-bytes=8000000000",
		"--listen-client-urls", plane.etcdURL, "--advertise-client-urls", plane.etcdURL,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	signing := c.Write("signing.key", string(signingKey))
	plane.apiArgs = []string{
		"--etcd-servers", plane.etcdURL, "--bind-address=127.0.0.1", "--secure-port", strconv.Itoa(port),
		// A loopback address may not be published, and nothing here needs it to be.
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file", c.Write("api.crt", string(certificate)), "--tls-private-key-file", c.Write("api.key", string(key)),
		"--token-auth-file", c.Write("tokens.csv", fmt.Sprintf("%s,%s,%[2]s,system:masters\n", token, Admin)),
		"--authorization-mode=RBAC", "--service-cluster-ip-range=127.64.0.0/16", "--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file", signing, "--service-account-signing-key-file", signing,
		"--audit-policy-file", c.Write("audit.yaml", auditPolicy), "--audit-log-path", filepath.Join(c.Dir, "audit.log"),
	}
	c.startAPIServer()
	c.spawn(t, "kube-controller-manager", "--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials", "--kube-api-qps=500", "--kube-api-burst=1000",
		"--controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation,deployment,replicaset,pvc-protection,pv-protection")
	return c
}

func (c *Cluster) spawn(t T, name string, args ...string) *Process {
	t.Helper()
	return Spawn(t, filepath.Join(c.Dir, name+".log"), filepath.Join(c.Tools.Server, name), args...)
}

func (c *Cluster) startAPIServer() {
	c.Helper()
	c.plane.apiServer = c.spawn(c.plane.owner, "kube-apiserver", c.plane.apiArgs...)
	c.plane.apiServer.Await(c, func() error {
		return c.Clients.RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error()
	})
}

// RestartAPIServer kills the API server and waits for a new one.
func (c *Cluster) RestartAPIServer() {
	c.Helper()
	c.plane.apiServer.Kill()
	c.startAPIServer()
}

// AddAPIServer starts a second one on the same etcd. It returns the cluster as a client of that one sees it,
// and as one does whose requests go to each in turn.
func (c *Cluster) AddAPIServer() (second, alternating *Cluster) {
	c.Helper()
	port := FreePort(c)
	config := rest.CopyConfig(c.Rest)
	config.Host = "https://" + Loopback(port)
	second = c.Via(config)
	args := append(slices.Clone(c.plane.apiArgs), "--secure-port", strconv.Itoa(port), "--audit-log-path", filepath.Join(c.Dir, "second-audit.log"))
	c.spawn(c, "kube-apiserver", args...).Await(c, func() error { return second.Kubectl("get", "--raw=/readyz").Err() })

	toSecond := c.forwarderTo(config.Host)
	proxy := c.NewProxy()
	var requests atomic.Int32
	proxy.Inject(c, func(w http.ResponseWriter, r *http.Request, toFirst http.Handler) {
		[]http.Handler{toFirst, toSecond}[requests.Add(1)%2].ServeHTTP(w, r)
	})
	return second, c.Via(proxy.Config)
}

// Via returns the cluster with commands that reach the API server by another route.
func (c Cluster) Via(route *rest.Config) *Cluster {
	c.Helper()
	route = rest.CopyConfig(route)
	route.BearerToken = c.Rest.BearerToken
	c.Kubeconfig = c.WriteKubeconfig(rand.Text(), route)
	return &c
}

// Write writes a file in the cluster's folder and returns its path.
func (c *Cluster) Write(name, content string) string {
	c.Helper()
	path := filepath.Join(c.Dir, name)
	Check(c, os.MkdirAll(filepath.Dir(path), 0o700))
	Check(c, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// WriteKubeconfig writes a kubeconfig with a token, and returns its path.
func (c *Cluster) WriteKubeconfig(name string, config *rest.Config) string {
	c.Helper()
	content, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*api.AuthInfo{"test": {Token: config.BearerToken}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	})
	Check(c, err)
	return c.Write(name+".kubeconfig", string(content))
}
