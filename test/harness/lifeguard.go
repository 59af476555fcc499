package harness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Lifeguard is the chart, installed, with local processes in place of its pods.
type Lifeguard struct {
	// Replica is the one behind the Service.
	*Replica
	// Proxy is between the replicas and the API server.
	Proxy *Proxy
	// Port is the Service's.
	Port int
	// MemoryCap is the most, in bytes, that the kernel lets a new replica allocate. 0 means no limit.
	MemoryCap int64

	cluster *Cluster
	args    []string
}

// Replica is one server process.
type Replica struct {
	*Process
	Port, HealthPort int

	cluster *Cluster
	log     string
	program string
	args    []string
}

// InstallLifeguard installs the chart with values in YAML, and starts one replica behind a Proxy.
func (c *Cluster) InstallLifeguard(values string) *Lifeguard {
	c.Helper()
	l := c.InstallChart(values, c.NewProxy())
	l.Replica = l.StartReplica(l.Port)
	return l
}

// InstallChart installs the chart and starts nothing. With no proxy, replicas talk to the API server directly.
func (c *Cluster) InstallChart(values string, proxy *Proxy) *Lifeguard {
	c.Helper()
	ctx := context.Background()
	l := &Lifeguard{cluster: c, Proxy: proxy, Port: FreePort(c)}
	c.WithInput(values).Helm("install", names.Product, Path("deploy", "chart"), "-n", names.Product, "--create-namespace",
		"-f", "-", "--set", "service.port="+strconv.Itoa(l.Port)).OK()
	core := c.Clients.CoreV1()
	_, err := core.Services(names.Product).Patch(ctx, names.Product, types.MergePatchType,
		[]byte(`{"spec":{"type":"ExternalName","externalName":"localhost","clusterIP":null,"clusterIPs":null,"ipFamilies":null,"ipFamilyPolicy":null}}`), metav1.PatchOptions{})
	Check(c, err)
	file, err := core.ConfigMaps(names.Product).Get(ctx, names.Product, metav1.GetOptions{})
	Check(c, err)
	token, err := core.ServiceAccounts(names.Product).CreateToken(ctx, names.Product,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(86400))}}, metav1.CreateOptions{})
	Check(c, err)
	route := rest.CopyConfig(c.Rest)
	if proxy != nil {
		route = rest.CopyConfig(proxy.Config)
	}
	route.BearerToken = token.Status.Token
	l.args = []string{
		"-kubeconfig", c.WriteKubeconfig(names.Product, route), "-config", c.Write(config.Key, file.Data[config.Key]),
		"-service-port", strconv.Itoa(l.Port), "-shutdown-delay=0",
	}
	return l
}

// StartReplica starts a server on a port and waits until it is ready.
func (l *Lifeguard) StartReplica(port int, args ...string) *Replica {
	c := l.cluster
	c.Helper()
	r := &Replica{cluster: c, Port: port, HealthPort: FreePort(c), log: filepath.Join(c.Dir, fmt.Sprintf("lifeguard-%d.log", port))}
	r.args = slices.Concat(l.args, args, []string{"-identity", strconv.Itoa(port), "-address", Loopback(port), "-health-address", Loopback(r.HealthPort)})
	r.program = Program(c, names.Product)
	if l.MemoryCap > 0 {
		r.program, r.args = Capped(l.MemoryCap, r.program, r.args...)
	}
	c.Cleanup(func() {
		if c.Failed() && r.Process != nil {
			c.Logf("the end of lifeguard's log:\n%s", tail(r.Log()))
		}
	})
	r.Restart()
	return r
}

// Retire runs what the chart's pre-delete hook runs.
func (l *Lifeguard) Retire() {
	c := l.cluster
	c.Helper()
	Run(c, c.Command(Program(c, names.Product), append(slices.Clone(l.args), "-retire")...)).OK()
}

// Restart starts the replica again, after killing it if it still runs.
func (r *Replica) Restart() {
	c := r.cluster
	c.Helper()
	if r.Process != nil {
		r.Kill()
	}
	r.Process = Spawn(c, r.log, r.program, r.args...)
	r.Await(c, func() error {
		_, err := r.Get("/readyz")
		return err
	})
}

// Get reads a path of the health listener.
func (r *Replica) Get(path string) (string, error) {
	response, err := http.Get("http://" + Loopback(r.HealthPort) + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = Unless(response.StatusCode == http.StatusOK, "%s: %s", response.Status, body)
	}
	return string(body), err
}

// AwaitGuarded waits until the guard's registration covers a release.
func (c *Cluster) AwaitGuarded(namespace, release string) {
	c.Helper()
	Eventually(c, "the registration of "+release, func() error { return Unless(c.IsGuarded(namespace, release), "it is not guarded") })
}

// AwaitRegistered waits until the guard's registration covers the objects that kubectl get finds.
func (c *Cluster) AwaitRegistered(args ...string) {
	c.Helper()
	const uids = `go-template={{if .items}}{{range .items}}{{.metadata.uid}} {{end}}{{else}}{{.metadata.uid}}{{end}}`
	Eventually(c, "the registration of "+args[0], func() error {
		registered := c.Kubectl("get", "validatingwebhookconfiguration", names.Product, "-o", "json").OK().Stdout
		found := c.Kubectl(append([]string{"get", "-o", uids}, args...)...)
		isMissing := func(uid string) bool { return !strings.Contains(registered, uid) }
		return cmp.Or(found.Err(), Unless(!slices.ContainsFunc(strings.Fields(found.Stdout), isMissing), "it lacks some of %s", found.Stdout))
	})
}

// IsGuarded reports whether the guard's registration covers a release.
func (c *Cluster) IsGuarded(namespace, release string) bool {
	c.Helper()
	registration, err := c.Clients.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(context.Background(), names.Product, metav1.GetOptions{})
	Check(c, err)
	for _, webhook := range registration.Webhooks {
		for _, condition := range webhook.MatchConditions {
			if strings.Contains(condition.Expression, " "+namespace+"/"+release+" ") {
				return true
			}
		}
	}
	return false
}
