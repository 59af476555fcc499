package kube

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// pagedClient serves ConfigMaps a page at a time, and makes each anew, as decoding would.
type pagedClient struct {
	count, size int
	watches     chan *watch.FakeWatcher
	onPage      func()
}

func newPagedClient(count, size int) *pagedClient {
	return &pagedClient{count: count, size: size, watches: make(chan *watch.FakeWatcher, 4), onPage: func() {}}
}

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "1"}, Data: map[string]string{"value": value}}
}

func (c *pagedClient) List(_ context.Context, options metav1.ListOptions) (*corev1.ConfigMapList, error) {
	first, _ := strconv.Atoi(options.Continue)
	end := min(first+int(options.Limit), c.count)
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
	for i := first; i < end; i++ {
		item := configMap(strconv.Itoa(i), "listed")
		item.BinaryData = map[string][]byte{"bulk": make([]byte, c.size)}
		list.Items = append(list.Items, *item)
	}
	if end < c.count {
		list.Continue = strconv.Itoa(end)
	}
	c.onPage()
	return list, nil
}

func (c *pagedClient) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	events := watch.NewFake()
	c.watches <- events
	return events, nil
}

func valueOf(c *corev1.ConfigMap) string { return c.Data["value"] }

func TestACacheTellsOfEachChangeOfASummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newPagedClient(3, 0)
		followed := NewSource(client, valueOf).Paged(2).Follow(t.Context())
		events := <-client.watches
		var told []string
		followed.OnChange(func(key string) { told = append(told, key) })
		for _, step := range []struct {
			name        string
			do          func()
			told, items string
		}{
			{"the first list, of two pages", func() {}, "[]", "[listed listed listed]"},
			{"a change outside the summary", func() { events.Modify(configMap("0", "listed")) }, "[]", "[listed listed listed]"},
			{"a change of it", func() { events.Modify(configMap("0", "edited")) }, "[0]", "[edited listed listed]"},
			{"an addition", func() { events.Add(configMap("new", "added")) }, "[new]", "[added edited listed listed]"},
			{"a deletion", func() { events.Delete(configMap("1", "listed")) }, "[1]", "[added edited listed]"},
			{"a new list after a lost watch", func() {
				events.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
				<-client.watches
			}, "[0 1 new]", "[listed listed listed]"},
		} {
			told = nil
			step.do()
			synctest.Wait()
			items := followed.All()
			slices.Sort(items)
			slices.Sort(told)
			if !followed.Synced() || fmt.Sprint(told) != step.told || fmt.Sprint(items) != step.items {
				t.Errorf("%s: told of %v, and has %v", step.name, told, items)
			}
		}
	})
}

// listOnly has an informer list and then watch, as it must with API servers that cannot stream a list.
type listOnly struct{ *cache.ListWatch }

func (listOnly) IsWatchListSemanticsUnSupported() bool { return true }

// BenchmarkFirstList measures the live heap while 500 objects of 100 kB are cached in pages of 10.
func BenchmarkFirstList(b *testing.B) {
	const page = 10
	follow := func(ctx context.Context, client *pagedClient) {
		NewSource(client, valueOf).Paged(page).Follow(ctx)
	}
	inform := func(ctx context.Context, client *pagedClient) {
		source := listOnly{&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (kruntime.Object, error) {
				options.Limit = page
				return client.List(ctx, options)
			},
			WatchFuncWithContext: client.Watch,
		}}
		informer := cache.NewSharedInformer(source, &corev1.ConfigMap{}, 0)
		err := informer.SetTransform(func(object any) (any, error) {
			whole := object.(*corev1.ConfigMap)
			return configMap(whole.Name, valueOf(whole)), nil
		})
		if err != nil {
			b.Fatal(err)
		}
		go informer.RunWithContext(ctx)
	}
	for name, start := range map[string]func(context.Context, *pagedClient){"follower": follow, "informer": inform} {
		b.Run(name, func(b *testing.B) {
			var peak uint64
			for b.Loop() {
				client := newPagedClient(500, 100<<10)
				client.onPage = func() {
					var memory runtime.MemStats
					runtime.GC()
					runtime.ReadMemStats(&memory)
					peak = max(peak, memory.HeapAlloc)
				}
				ctx, stop := context.WithCancel(b.Context())
				start(ctx, client)
				<-client.watches
				stop()
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
		})
	}
}
