package inprocess_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/inprocess"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.shop.example}
spec:
  group: shop.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true}]
---
{apiVersion: shop.example/v1, kind: Widget, metadata: {name: first}}
`

func TestAReplicaGuardsACRDAndFailsClosedOnceKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := memcluster.New(t)
		cluster.Load(widgets)
		replica := inprocess.Install(t, cluster, "").Start("only")
		clients, err := kube.Connect(cluster.Config("alice"))
		harness.Check(t, err)
		wantRefusal := func(text string) {
			t.Helper()
			err := clients.CRDs.Delete(t.Context(), "widgets.shop.example", metav1.DeleteOptions{})
			if err == nil || !strings.Contains(err.Error(), text) {
				t.Fatalf("got %v, want an error with %q", err, text)
			}
		}

		wantRefusal(names.Refusal)
		replica.Kill()
		time.Sleep(time.Minute)
		wantRefusal("failed calling webhook")
	})
}
