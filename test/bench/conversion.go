package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/certs"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

const (
	renamedGroup = "renamed.example"
	// theirPort is fixed: policy-controller ignores its own -secure-port.
	theirPort = 8443
)

func startPolicyController(c *harness.Cluster, p *standin.PolicyController) *harness.Process {
	process := harness.Spawn(c, filepath.Join(c.Dir, "policy-controller.log"), "env",
		"SYSTEM_NAMESPACE="+p.Namespace, "CONFIG_LOGGING_NAME=logging", "METRICS_DOMAIN=sigstore.dev/policy", "HOME="+c.Dir,
		"KUBECONFIG="+c.Kubeconfig, harness.PolicyController(c), "-disable-tuf")
	process.Await(c, func() error { return awaitPort(theirPort) })
	process.Await(c, func() error {
		return harness.Unless(len(c.CRD(p.CRD).Webhook.CABundle) > 0, "it has not injected its CA")
	})
	return process
}

func awaitPort(port int) error {
	connection, err := net.Dial("tcp", harness.Loopback(port))
	if err != nil {
		return err
	}
	return connection.Close()
}

// sideBySide starts lifeguard and the real policy-controller, whose chart it installs.
func sideBySide(c *harness.Cluster) (*harness.Lifeguard, *standin.PolicyController, *harness.Process) {
	p := standin.NewPolicyController(c, "cosign-system", "policy-controller", policyGroup)
	p.Helm("install").OK()
	c.Kubectl("patch", "crd", p.CRD, "--type=json", "-p", fmt.Sprintf(`[{"op":"replace","path":"/spec/conversion/webhook/clientConfig/service/port","value":%d}]`, theirPort)).OK()
	c.Apply("---\n" + renamedCRD(renamedGroup))
	lifeguard := c.InstallChart("", nil)
	lifeguard.Replica = lifeguard.StartReplica(lifeguard.Port)
	return lifeguard, p, startPolicyController(c, p)
}

// rest compares the two servers' memory while neither has work.
func rest(c *harness.Cluster) {
	lifeguard, _, theirs := sideBySide(c)
	time.Sleep(20 * time.Second)
	report("RSS at rest: lifeguard %s, policy-controller %s: %.0f%%", memoryOf(c, lifeguard.PID()), memoryOf(c, theirs.PID()),
		100*mebibytes(c, lifeguard.PID(), resident)/mebibytes(c, theirs.PID(), resident))
}

func conversion(c *harness.Cluster) {
	lifeguard, p, theirs := sideBySide(c)
	secret, err := c.Clients.CoreV1().Secrets("crd-lifeguard").Get(context.Background(), certs.SecretName, metav1.GetOptions{})
	harness.Check(c, err)
	echoPort := harness.FreePort(c)
	host := certs.Host("crd-lifeguard")
	harness.Spawn(c, filepath.Join(c.Dir, "echo.log"), "env", sectionVariable+"="+echoSection, os.Args[0], harness.Loopback(echoPort),
		c.Write("echo.crt", string(secret.Data["tls.crt"])), c.Write("echo.key", string(secret.Data["tls.key"]))).Await(c, func() error { return awaitPort(echoPort) })
	at := func(port int, path string) endpoint { return newEndpoint(c, port, path, host, secret.Data["ca.crt"]) }
	equal := at(lifeguard.Port, "/convert/"+p.CRD+"/id")
	views := at(lifeguard.Port, "/convert/clusterimagepolicies."+renamedGroup+"/id")
	reviews(newEndpoint(c, theirPort, standin.Path, "webhook."+p.Namespace+".svc", c.CRD(p.CRD).Webhook.CABundle), at(echoPort, "/"), equal, views)
	theirs.Kill()
	limits(c, lifeguard, equal, views)
	coldLists(c, p)
}

func reviews(theirs, echo, equal, views endpoint) {
	fmt.Println("\n| review | echo | policy-controller | lifeguard, equal schemas | lifeguard, a view |\n|---|---|---|---|---|")
	for _, tc := range []struct{ count, size, rounds int }{{1, 1000, 5000}, {1, 10_000, 3000}, {1, 100_000, 300}, {1500, 10_000, 15}} {
		body := review(policyGroup, tc.count, tc.size)
		converted := `"apiVersion":"` + policyGroup + `/v1beta1"`
		m := interleaved(tc.rounds, echo.timing(body, `"uid":"u"`, 1), theirs.timing(body, converted, tc.count),
			equal.timing(body, converted, tc.count), views.timing(review(renamedGroup, tc.count, tc.size), "crd-lifeguard.io/original", tc.count))
		fmt.Printf("| %d x %d kB | %v | %v | %v (%.1fx) | %v (%.1fx) |\n", tc.count, tc.size/1000,
			short(m[0]), short(m[1]), short(m[2]), float64(m[1])/float64(m[2]), short(m[3]), float64(m[1])/float64(m[3]))
	}
	fmt.Println()
}

func limits(c *harness.Cluster, lifeguard *harness.Lifeguard, equal, views endpoint) {
	huge := review(policyGroup, 10_000, 10_000)
	hugeViews := review(renamedGroup, 10_000, 10_000)
	report("a review of %d MB: %v; as views: %v", len(huge)/1e6,
		short(equal.timing(huge, "/v1beta1", 10_000)()), short(views.timing(hugeViews, "/v1beta1", 10_000)()))
	tooLarge := bytes.Repeat([]byte(" "), 200e6)
	report("a review of 200 MB is refused in %v", short(timed(func() {
		harness.Check(c, harness.Unless(equal.post(tooLarge, io.Discard, "Expect", "100-continue") == http.StatusRequestEntityTooLarge, "it was not refused"))
	})))
	var running sync.WaitGroup
	for i := range 24 {
		body := [][]byte{hugeViews, review(renamedGroup, 1500, 10_000), review(renamedGroup, 4000, 10_000)}[i%3]
		running.Go(func() {
			harness.Check(c, harness.Unless(views.post(body, io.Discard) == http.StatusOK, "a large review failed"))
		})
	}
	running.Wait()
	report("peak RSS with 24 reviews of 15, 40 and 100 MB at once: %.0f MiB", mebibytes(c, lifeguard.PID(), peak))
}

// coldLists times kubectl get straight after a change of the CRD, which empties the API server's caches.
func coldLists(c *harness.Cluster, p *standin.PolicyController) {
	const count = 10_000
	c.Kubectl("delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-l", "app.kubernetes.io/name!=crd-lifeguard").OK()
	patch := func(spec string) { c.Kubectl("patch", "crd", p.CRD, "--type=merge", "-p", `{"spec":`+spec+`}`).OK() }
	original := c.Kubectl("get", "crd", p.CRD, "-o", "jsonpath={.spec.conversion}").OK().Stdout
	patch(`{"conversion":{"strategy":"None","webhook":null}}`)
	c.CreateMany(p.Resource("v1alpha1"), "ClusterImagePolicy", count, func(i int, object *objects.Object) { object.Object = policy(policyGroup, i, 1000) })
	changes := 0
	cold := func() time.Duration {
		return interleaved(3, func() time.Duration {
			time.Sleep(3 * time.Second)
			changes++
			patch(fmt.Sprintf(`{"names":{"shortNames":["cold%d"]}}`, changes))
			return timed(func() {
				listed := c.Kubectl("get", "clusterimagepolicies.v1beta1."+policyGroup, "--no-headers").OK().Stdout
				harness.Check(c, harness.Unless(strings.Count(listed, "\n") == count, "the list is incomplete"))
			})
		})[0]
	}
	none := cold()

	patch(`{"conversion":` + original + `}`)
	// As the leader it would compete for the cores, writing 10,000 policies into a ConfigMap.
	for lease := range strings.FieldsSeq(c.Kubectl("get", "leases", "-n", p.Namespace, "-o", "name").OK().Stdout) {
		c.Kubectl("patch", lease, "-n", p.Namespace, "--type=merge", "-p", `{"spec":{"leaseDurationSeconds":86400}}`).OK()
	}
	theirs := startPolicyController(c, p)
	webhook := cold()
	theirs.Kill()

	c.Kubectl("annotate", "crd", p.CRD, "crd-lifeguard.io/adopt=true").OK()
	c.AwaitAdopted(p.CRD, true)
	report("a cold kubectl get of %d objects of 1 kB: lifeguard %v, policy-controller %v, strategy None %v", count, short(cold()), short(webhook), short(none))
}
