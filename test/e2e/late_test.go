package e2e

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
)

// createUntilRefused creates one widget after another, and returns how many the API server accepted.
func createUntilRefused(ctx context.Context, s situation) (count int) {
	widgets := s.c.Clients.Dynamic.Resource(schema.GroupVersionResource{Group: s.group, Version: "v1", Resource: "widgets"}).Namespace(s.name)
	for ; ; count++ {
		time.Sleep(50 * time.Millisecond)
		widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": s.group + "/v1", "kind": "Widget"}}
		widget.SetName("late-" + strconv.Itoa(count))
		if _, err := widgets.Create(ctx, widget, metav1.CreateOptions{}); err != nil {
			return count
		}
	}
}

// slowDownDeletion adds a webhook that never answers, so that a deletion is stored only seconds after lifeguard has
// allowed it. The channel tells of each call.
func slowDownDeletion(s situation, kind, name string) <-chan struct{} {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(s.c, err)
	s.c.Cleanup(func() { _ = silent.Close() })
	calls := make(chan struct{}, 2)
	go func() {
		for call, err := silent.Accept(); err == nil; call, err = silent.Accept() {
			calls <- struct{}{}
			defer func() { _ = call.Close() }()
		}
	}()
	create(s.c, manifest.SlowWebhook(s.name, "url: 'https://"+silent.Addr().String()+"'", name))
	harness.Eventually(s.c, "the slow webhook", func() error {
		s.c.Kubectl("delete", kind, name, "--dry-run=server").OK()
		return harness.Unless(len(calls) > 0, "it was not called")
	})
	<-calls
	return calls
}

func TestEveryObjectThatIsCreatedWhileADeletionIsAdmittedIsSaved(t *testing.T) {
	for name, test := range map[string]struct {
		deletesNamespace bool
		before           int
	}{
		"an empty CRD": {},
		"a CRD":        {before: 1},
		"a Namespace":  {before: 1, deletesNamespace: true},
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := shared(t)
			s := newSituation(c, unique("late"))
			kind, deleted := "crd", "widgets."+s.group
			create(c, s.crd(), s.controller())
			c.AwaitEstablished(deleted)
			if test.before > 0 {
				create(c, s.widget("early", ""))
			}
			if test.deletesNamespace {
				kind, deleted = "namespace", s.name
				harness.Eventually(t, "the Namespace to be guarded", func() error {
					return harness.Unless(c.Kubectl("delete", kind, deleted, "--dry-run=server").Says("would be erased"), "it is not")
				})
			}
			c.Kubectl("annotate", kind, deleted, "crd-lifeguard.io/allow-delete=erase").OK()

			calls := slowDownDeletion(s, kind, deleted)
			created := make(chan int, 1)
			go func() {
				<-calls
				created <- createUntilRefused(t.Context(), s)
			}()
			c.Kubectl("delete", kind, deleted).OK()
			c.Kubectl("delete", "validatingwebhookconfiguration", s.name).OK()

			count := <-created
			harness.Check(t, harness.Unless(count > 1, "only %d widgets were created during the deletion", count))
			listed := regexp.MustCompile(fmt.Sprintf(`(snapshot-\S+) .*\n(?:  .*\n)+?  %d objects of %s`, test.before+count, regexp.QuoteMeta("widgets."+s.group)))
			var snapshot []string
			harness.Eventually(t, "a snapshot with all "+strconv.Itoa(count)+" late widgets", func() error {
				list := c.Plugin("restore").OK()
				snapshot = listed.FindStringSubmatch(list.Output)
				return harness.Unless(snapshot != nil, "%s", list.Output)
			})
			c.Plugin("restore", snapshot[1], "--yes").OK()
			wantEqual(t, test.before+count, len(c.Stored(s.group, "widgets")))
		})
	}
}
