package memcluster_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

func connect(t *testing.T, config *rest.Config) *kube.Clients {
	t.Helper()
	clients, err := kube.Connect(config)
	harness.Check(t, err)
	return clients
}

func configMap(name, metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, %s}", name, metadata)
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestEveryPageOfAListIsFromOneRevision(t *testing.T) {
	c := memcluster.New(t)
	c.Load(configMap("a", ""), configMap("b", ""), configMap("c", ""))
	client := connect(t, c.Config("alice")).Metadata.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace("default")
	first, err := client.List(t.Context(), metav1.ListOptions{Limit: 1})
	harness.Check(t, err)
	wantEqual(t, 2, *first.RemainingItemCount)

	harness.Check(t, client.Delete(t.Context(), "b", metav1.DeleteOptions{}))
	c.Load(configMap("d", ""))
	later, err := client.List(t.Context(), metav1.ListOptions{Continue: first.Continue})
	harness.Check(t, err)
	var listed []string
	for _, item := range append(first.Items, later.Items...) {
		listed = append(listed, item.Name)
	}
	wantEqual(t, []string{"a", "b", "c"}, listed)
}

func TestAWatchLagsAndFollowsItsSelector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := memcluster.New(t)
		client := connect(t, c.NewServer("far", memcluster.Lag{Watch: time.Second}).Config("alice")).CoreV1().ConfigMaps("default")
		listed, err := client.List(t.Context(), metav1.ListOptions{})
		harness.Check(t, err)
		start := time.Now()
		c.Load(configMap("a", "labels: {seen: x}"), configMap("other", ""), configMap("a", "labels: {seen: z}"), configMap("a", ""))

		watcher, err := client.Watch(t.Context(), metav1.ListOptions{LabelSelector: "seen", ResourceVersion: listed.ResourceVersion})
		harness.Check(t, err)
		time.AfterFunc(time.Minute, func() { c.BreakWatches(func(memcluster.Request) bool { return true }) })
		var events []string
		for event := range watcher.ResultChan() {
			events = append(events, fmt.Sprint(time.Since(start), " ", event.Type, " ", event.Object.(metav1.Object).GetName()))
		}
		wantEqual(t, []string{"1s ADDED a", "1s MODIFIED a", "1s DELETED a"}, events)
	})
}

func TestWritesHavePreconditionsAndDryRunsStoreNothing(t *testing.T) {
	c := memcluster.New(t)
	client := connect(t, c.Config("alice")).CoreV1().ConfigMaps("default")
	created, err := client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "made-"}}, metav1.CreateOptions{})
	harness.Check(t, err)
	unchanged, err := client.Update(t.Context(), created, metav1.UpdateOptions{})
	harness.Check(t, err)
	wantEqual(t, created.ResourceVersion, unchanged.ResourceVersion)

	_, err = client.Patch(t.Context(), created.Name, types.JSONPatchType, []byte(`[{"op":"add","path":"/data","value":{"a":"b"}}]`), metav1.PatchOptions{})
	harness.Check(t, err)
	_, err = client.Update(t.Context(), created, metav1.UpdateOptions{})
	wantEqual(t, true, apierrors.IsConflict(err))
	wantEqual(t, true, apierrors.IsConflict(client.Delete(t.Context(), created.Name, *metav1.NewPreconditionDeleteOptions("another"))))
	harness.Check(t, client.Delete(t.Context(), created.Name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	wantEqual[any](t, map[string]any{"a": "b"}, c.Get("configmaps", "default", created.Name).Object["data"])
}

var widgets = schema.GroupVersionResource{Group: "shop.example", Version: "v1", Resource: "widgets"}

func widget(name, metadata string) string {
	return fmt.Sprintf("apiVersion: shop.example/v1\nkind: Widget\nmetadata: {name: %s, %s}", name, metadata)
}

func TestTheStatusIsASubresource(t *testing.T) {
	c := memcluster.New(t)
	c.Load(harness.SchemalessCRD(widgets.Group, widgets.Resource, "Widget"), widget("w", ""))
	client := connect(t, c.Config("alice")).Dynamic.Resource(widgets).Namespace("default")
	_, err := client.Patch(t.Context(), "w", types.MergePatchType, []byte(`{"spec":"first","status":"first"}`), metav1.PatchOptions{})
	harness.Check(t, err)
	got, err := client.Patch(t.Context(), "w", types.MergePatchType, []byte(`{"spec":"second","status":"second"}`), metav1.PatchOptions{}, "status")
	harness.Check(t, err)
	wantEqual(t, []any{"first", "second", int64(2)}, []any{got.Object["spec"], got.Object["status"], got.GetGeneration()})
}
