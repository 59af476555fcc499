package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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
	port := FreePort(c)
	c.WithInput(values).Helm("install", names.Product, Chart(), "-n", names.Product, "--create-namespace",
		"-f", "-", "--set", "service.port="+strconv.Itoa(port)).OK()
	return c.Attach(port, proxy)
}

// Chart is the folder of lifeguard's chart.
func Chart() string { return Path("deploy", "chart") }

// Attach takes a chart that some tool has installed with a service.port, and starts nothing.
func (c *Cluster) Attach(port int, proxy *Proxy) *Lifeguard {
	c.Helper()
	l := &Lifeguard{cluster: c, Proxy: proxy, Port: port}
	l.Mount()
	return l
}

// Mount routes the Service to loopback, and gives the replicas that start from now on the chart's current
// configuration and ServiceAccount.
func (l *Lifeguard) Mount() {
	c := l.cluster
	c.Helper()
	ctx := context.Background()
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
	if l.Proxy != nil {
		route = rest.CopyConfig(l.Proxy.Config)
	}
	route.BearerToken = token.Status.Token
	l.args = []string{
		"-kubeconfig", c.WriteKubeconfig(names.Product, route), "-config", c.Write(config.Key, file.Data[config.Key]),
		"-service-port", strconv.Itoa(l.Port), "-shutdown-delay=0",
	}
}

// Upgrade upgrades the chart, and restarts no replica.
func (l *Lifeguard) Upgrade(helm Helm, args ...string) {
	c := l.cluster
	c.Helper()
	c.Using(helm).Helm(append([]string{"upgrade", names.Product, Chart(), "-n", names.Product, "--reuse-values"}, args...)...).OK()
	l.Mount()
}

// Run runs the server's program to its end, as a pod of the chart would.
func (l *Lifeguard) Run(args ...string) Result {
	c := l.cluster
	c.Helper()
	return Run(c, c.Command(Program(c, names.Product), slices.Concat(l.args, args)...))
}

// Retire switches the guard off, and hands every CRD back.
func (l *Lifeguard) Retire() {
	l.cluster.Helper()
	l.Run("-retire").OK()
}

// RunHook waits for the Job of the chart's hook, and does the part of its pod and of the Job controller.
func (l *Lifeguard) RunHook() Result {
	c := l.cluster
	c.Helper()
	job := []string{"job/crd-lifeguard-retire", "-n", names.Product}
	var args Result
	Eventually(c, "the hook", func() error {
		args = c.Kubectl(append([]string{"get", "-o", "jsonpath={.spec.template.spec.containers[0].args[*]}"}, job...)...)
		return args.Err()
	})
	result := l.Run(strings.Fields(args.Stdout)...).OK()
	now := time.Now().UTC().Format(time.RFC3339)
	status := fmt.Sprintf(`{"status":{"startTime":%[1]q,"completionTime":%[1]q,"succeeded":1,`+
		`"conditions":[{"type":"SuccessCriteriaMet","status":"True"},{"type":"Complete","status":"True"}]}}`, now)
	c.Kubectl(append([]string{"patch", "--subresource=status", "--type=merge", "-p", status}, job...)...).OK()
	return result
}

// AwaitNoTrace waits until no object of lifeguard's is left, in its namespace or outside.
func (c *Cluster) AwaitNoTrace() {
	c.Helper()
	const kinds = "validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings," +
		"flowschemas,prioritylevelconfigurations,all,secrets,configmaps,leases,serviceaccounts,roles,rolebindings,poddisruptionbudgets"
	Eventually(c, "lifeguard's objects to go", func() error {
		listed := c.Kubectl("get", kinds, "-n", names.Product, "-o", "name").OK().Stdout
		left := slices.DeleteFunc(strings.Fields(listed), func(name string) bool { return !strings.Contains(name, "/"+names.Product) })
		return Unless(len(left) == 0, "left: %v", left)
	})
}
