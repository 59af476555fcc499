package standin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// Path is where the stand-in, like knative, serves conversions.
const Path = "/resource-conversion"

// PolicyController is the fixture chart of that name, with its stand-in operator.
type PolicyController struct {
	harness.Release
	Group string
	// CRD is the name of ClusterImagePolicy's CRD, and also its finalizer.
	CRD  string
	stop func()
}

// NewPolicyController describes a release, and installs nothing yet.
func NewPolicyController(c *harness.Cluster, namespace, name, group string) *PolicyController {
	return &PolicyController{
		Release: harness.Release{
			Cluster: c, Namespace: namespace, Name: name,
			Chart: harness.Path("test", "fixtures", "policy-controller"), Values: []string{"standIn=true", "group=" + group},
		},
		Group: group, CRD: "clusterimagepolicies." + group,
	}
}

// Install installs the chart and starts the operator.
func (p *PolicyController) Install(args ...string) {
	p.Cluster.Helper()
	p.Helm("install", args...).OK()
	p.Start()
}

// Start runs the operator under the chart's ServiceAccount, until its Deployment goes.
func (p *PolicyController) Start() {
	c := p.Cluster
	c.Helper()
	if p.stop != nil {
		p.stop()
	}
	config := rest.CopyConfig(c.Rest)
	config.Impersonate.UserName = "system:serviceaccount:" + p.Namespace + ":webhook"
	clients, err := kube.Connect(config)
	harness.Check(c, err)
	mux := http.NewServeMux()
	mux.HandleFunc(Path, Relabel)
	webhook := Serve(c, p.Namespace, "webhook", mux)
	inject := func(ctx context.Context) error {
		crd, err := clients.CRDs.Get(ctx, p.CRD, metav1.GetOptions{})
		if err == nil && claim(crd, webhook) {
			_, err = clients.CRDs.Update(ctx, crd, metav1.UpdateOptions{FieldManager: "webhook"})
		}
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	harness.Eventually(c, "the stand-in to inject its CA", func() error { return inject(ctx) })

	var running sync.WaitGroup
	running.Go(func() {
		defer webhook.Close()
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if deployments, err := c.Clients.AppsV1().Deployments(p.Namespace).List(ctx, metav1.ListOptions{}); err == nil && len(deployments.Items) == 0 {
				cancel()
				return
			}
			// The next round tries again whatever fails.
			_ = inject(ctx)
			Finalize(ctx, clients.Dynamic.Resource(p.Resource("v1alpha1")), p.CRD)
		}, 200*time.Millisecond)
	})
	p.stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(p.stop)
}

// Stop ends the operator at once, where a test cannot wait for it to notice its Deployment go.
func (p *PolicyController) Stop() { p.stop() }

// claim writes the CA and path without looking whose Service the CRD names, as knative does.
func claim(crd *apiextensionsv1.CustomResourceDefinition, webhook *Webhook) (changed bool) {
	config := crd.Spec.Conversion.Webhook.ClientConfig
	changed = !slices.Equal(config.CABundle, webhook.CABundle) || *config.Service.Port != webhook.Port
	config.CABundle = webhook.CABundle
	config.Service.Path = new(Path)
	config.Service.Port = &webhook.Port
	return changed
}

// Finalize is one round of a controller: it adds its finalizer to living objects, and removes it from
// those being deleted.
func Finalize(ctx context.Context, client dynamic.NamespaceableResourceInterface, finalizer string) {
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	for _, object := range list.Items {
		wanted := slices.DeleteFunc(object.GetFinalizers(), func(name string) bool { return name == finalizer })
		if object.GetDeletionTimestamp() == nil {
			wanted = append(wanted, finalizer)
		}
		if len(wanted) != len(object.GetFinalizers()) {
			object.SetFinalizers(wanted)
			_, _ = client.Namespace(object.GetNamespace()).Update(ctx, &object, metav1.UpdateOptions{FieldManager: "webhook"})
		}
	}
}

// Resource is ClusterImagePolicy in one version.
func (p *PolicyController) Resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: p.Group, Version: version, Resource: "clusterimagepolicies"}
}

// Policy is the manifest of a ClusterImagePolicy.
func Policy(group, name string) string {
	return fmt.Sprintf(`apiVersion: %s/v1beta1
kind: ClusterImagePolicy
metadata:
  name: %s
spec:
  images:
    - glob: "registry.example/text-from-the-policy/**"
  authorities:
    - static: {action: fail}
`, group, name)
}

// AddPolicy creates a policy through the version that needs converting, and waits for its finalizer.
func (p *PolicyController) AddPolicy(name string) {
	c := p.Cluster
	c.Helper()
	harness.Eventually(c, "policy "+name, func() error {
		return c.WithInput(Policy(p.Group, name)).Kubectl("apply", "--validate=false", "-f", "-").Err()
	})
	p.AwaitFinalizer(name)
}

// AwaitFinalizer waits until the operator has taken a policy on.
func (p *PolicyController) AwaitFinalizer(name string) {
	p.Cluster.Helper()
	harness.Eventually(p.Cluster, "the finalizer of "+name, func() error {
		policy, err := p.Get("v1alpha1", name)
		if err != nil {
			return err
		}
		return harness.Unless(len(policy.GetFinalizers()) > 0, "there is none")
	})
}

// Get reads a policy from etcd, past any cache.
func (p *PolicyController) Get(version, name string) (*unstructured.Unstructured, error) {
	return p.Cluster.Clients.Dynamic.Resource(p.Resource(version)).Get(context.Background(), name, metav1.GetOptions{})
}

// RemoveOperator deletes the operator by hand, and leaves its CRDs and policies.
func (p *PolicyController) RemoveOperator() {
	p.Cluster.Helper()
	p.Stop()
	p.Cluster.Kubectl("delete", "-n", p.Namespace, "deployment/webhook", "service/webhook", "clusterrolebinding/"+p.Group).OK()
}
