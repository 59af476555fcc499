package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Stored returns the custom resources in etcd under a group and plural, by "namespace/name" or name.
func (c *Cluster) Stored(group, plural string) map[string]map[string]any {
	c.Helper()
	prefix := "/registry/" + group + "/" + plural + "/"
	query, err := json.Marshal(map[string][]byte{"key": []byte(prefix), "range_end": []byte(strings.TrimSuffix(prefix, "/") + "0")})
	Check(c, err)
	response, err := http.Post(c.plane.etcdURL+"/v3/kv/range", "application/json", bytes.NewReader(query))
	Check(c, err)
	defer func() { _ = response.Body.Close() }()
	Check(c, Unless(response.StatusCode == http.StatusOK, "etcd: %s", response.Status))
	var found struct{ KVs []struct{ Key, Value []byte } }
	Check(c, json.NewDecoder(response.Body).Decode(&found))
	stored := map[string]map[string]any{}
	for _, kv := range found.KVs {
		var object map[string]any
		Check(c, utiljson.Unmarshal(kv.Value, &object))
		stored[strings.TrimPrefix(string(kv.Key), prefix)] = object
	}
	return stored
}

// AuditEvent is one of lifeguard's requests.
type AuditEvent struct {
	Verb, RequestURI string
	ObjectRef        struct{ Resource, Namespace, Name string }
}

// Audit returns every request that lifeguard has made.
func (c *Cluster) Audit() []AuditEvent {
	c.Helper()
	log, err := os.ReadFile(filepath.Join(c.Dir, "audit.log"))
	Check(c, err)
	var events []AuditEvent
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event AuditEvent
		Check(c, json.Unmarshal(line, &event))
		events = append(events, event)
	}
	return events
}

// CRD reads a CRD's summary.
func (c *Cluster) CRD(name string) *model.CRD {
	c.Helper()
	crd, err := c.Clients.CRDs.Get(context.Background(), name, metav1.GetOptions{})
	Check(c, err)
	return cluster.Summarise(crd)
}

// AwaitEstablished waits until some CRDs are served, or all if none is named. kubectl wait cannot do so: it
// gives up on a new CRD, whose conditions are still null.
func (c *Cluster) AwaitEstablished(crds ...string) {
	c.Helper()
	if len(crds) == 0 {
		all, err := c.Clients.Metadata.Resource(kube.CRDResource).List(context.Background(), metav1.ListOptions{})
		Check(c, err)
		for _, crd := range all.Items {
			crds = append(crds, crd.Name)
		}
	}
	for _, name := range crds {
		Eventually(c, "CRD "+name, func() error { return Unless(c.CRD(name).Established, "it is not established") })
	}
}

// AwaitAdopted waits until lifeguard has finished adopting a CRD, or handing it back.
func (c *Cluster) AwaitAdopted(name string, adopted bool) {
	c.Helper()
	Eventually(c, "the adoption or hand-back of "+name, func() error {
		crd := c.CRD(name)
		return Unless((crd.Adoption != nil) == adopted && !crd.HasOurManagedFields, "adopted is not %t", adopted)
	})
}

// AwaitGone waits until kubectl get finds nothing.
func (c *Cluster) AwaitGone(args ...string) {
	c.Helper()
	Eventually(c, strings.Join(args, " ")+" to go", func() error {
		got := c.Kubectl(append([]string{"get", "--ignore-not-found", "-o", "name"}, args...)...)
		return Unless(got.Code == 0 && got.Stdout == "", "%s", got.Output)
	})
}

// AwaitEvent waits for an Event about an object, with a reason and a text in its message.
func (c *Cluster) AwaitEvent(object, reason, text string) {
	c.Helper()
	Eventually(c, "Event "+reason+" on "+object, func() error {
		events, err := c.Clients.CoreV1().Events("").List(context.Background(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		if err != nil {
			return err
		}
		var seen []string
		for _, event := range events.Items {
			if event.Reason == reason && strings.Contains(event.Message, text) {
				return nil
			}
			seen = append(seen, event.Reason+": "+event.Message)
		}
		return Unless(false, "there are only %q", seen)
	})
}
