package e2e

import (
	"context"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/test/corpus"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var background = context.Background()

// subject is a multi-version CRD that a test fills and then orphans.
type subject struct {
	c *harness.Cluster
	corpus.Entry
	name, group, namespace string
	// storage is the storage version that the CRD was written with.
	storage string
	served  []string
}

// newSubject creates a CRD in a group of its own, with strategy None, and a namespace for its objects.
func newSubject(c *harness.Cluster, entry corpus.Entry, group string) *subject {
	c.Helper()
	crd := &apiextensionsv1.CustomResourceDefinition{Spec: *entry.CRD.Spec.DeepCopy()}
	crd.Spec.Group = group
	crd.Spec.Conversion = nil
	crd.Name = crd.Spec.Names.Plural + "." + group
	s := &subject{c: c, Entry: corpus.Entry{CRD: crd, Samples: entry.Samples}, name: crd.Name, group: group}
	for _, version := range crd.Spec.Versions {
		if version.Served {
			s.served = append(s.served, version.Name)
		}
		if version.Storage {
			s.storage = version.Name
		}
	}
	if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
		s.namespace = unique("objects")
		c.Apply(namespace(s.namespace))
	}
	s.createCRD()
	return s
}

func (s *subject) createCRD() {
	s.c.Helper()
	_, err := s.c.Clients.CRDs.Create(background, s.CRD, metav1.CreateOptions{})
	harness.Check(s.c, err)
	harness.Eventually(s.c, s.name, func() error {
		_, err := s.through(s.served[0]).List(background, listAll)
		return err
	})
}

// gadgets is the fixture CRD, with no objects yet.
func gadgets(c *harness.Cluster) *subject {
	c.Helper()
	return newSubject(c, corpus.Own(c)[0], unique("gadgets")+".example")
}

func (s *subject) through(version string) dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: s.group, Version: version, Resource: s.CRD.Spec.Names.Plural}
	return s.c.Clients.Dynamic.Resource(resource).Namespace(s.namespace)
}

// at is the resource in one version, as kubectl names it.
func (s *subject) at(version string) string {
	return s.CRD.Spec.Names.Plural + "." + version + "." + s.group
}

func (s *subject) finalizer() string { return s.group + "/clean-up" }

func (s *subject) edit(change func(*apiextensionsv1.CustomResourceDefinition)) {
	s.c.Helper()
	_, err := kube.Edit(background, asManager{s.c, "installer"}, s.name, func(crd *apiextensionsv1.CustomResourceDefinition) error {
		change(crd)
		return nil
	})
	harness.Check(s.c, err)
}

// asManager writes CRDs under another field manager than lifeguard's.
type asManager struct {
	c    *harness.Cluster
	name string
}

func (m asManager) Get(ctx context.Context, name string, options metav1.GetOptions) (*apiextensionsv1.CustomResourceDefinition, error) {
	return m.c.Clients.CRDs.Get(ctx, name, options)
}

func (m asManager) Update(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, _ metav1.UpdateOptions) (*apiextensionsv1.CustomResourceDefinition, error) {
	return m.c.Clients.CRDs.Update(ctx, crd, metav1.UpdateOptions{FieldManager: m.name})
}

func (s *subject) setStorage(storage string) {
	s.c.Helper()
	s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) {
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			// A sample may be of a version that is no longer served.
			version.Storage = version.Name == storage
			version.Served = version.Name == storage && storage != s.storage || s.CRD.Spec.Versions[i].Served
		}
	})
}

// sample returns the sample of that name, under another name, with the operator's finalizer.
func (s *subject) sample(name, as string) *objects.Object {
	i := slices.IndexFunc(s.Samples, func(sample *objects.Object) bool { return sample.GetName() == name })
	object := s.Samples[i].DeepCopy()
	object.SetAPIVersion(s.group + "/" + object.GroupVersionKind().Version)
	object.SetName(as)
	object.SetFinalizers([]string{s.finalizer()})
	return object
}

// store creates objects, each stored in its own version.
func (s *subject) store(all ...*objects.Object) {
	s.c.Helper()
	byVersion := map[string][]*objects.Object{}
	for _, object := range all {
		version := object.GroupVersionKind().Version
		byVersion[version] = append(byVersion[version], object)
	}
	for _, version := range slices.Sorted(maps.Keys(byVersion)) {
		s.setStorage(version)
		for i, object := range byVersion[version] {
			// The API server takes a moment to notice the storage version.
			harness.Eventually(s.c, object.GetName()+" to be stored in "+version, func() error {
				// Until it has, a sample that the former storage version cannot hold would be stored unreadable.
				if _, err := s.through(version).Create(background, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
					return err
				}
				_, err := s.through(version).Create(background, object, metav1.CreateOptions{FieldManager: "author"})
				harness.Check(s.c, err)
				if i > 0 || s.stored()[object.GetName()]["apiVersion"] == object.GetAPIVersion() {
					return nil
				}
				s.remove(version, object.GetName())
				return harness.Unless(false, "it is stored in another")
			})
		}
	}
	s.setStorage(s.storage)
}

func (s *subject) remove(version, name string) {
	s.c.Helper()
	harness.Check(s.c, s.patch(version, name, `{"metadata":{"finalizers":null}}`))
	harness.Check(s.c, s.through(version).Delete(background, name, metav1.DeleteOptions{}))
}

func (s *subject) patch(version, name, patch string, subresource ...string) error {
	_, err := s.through(version).Patch(background, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "trial"}, subresource...)
	return err
}

// stored is what etcd holds, by name.
func (s *subject) stored() map[string]map[string]any {
	s.c.Helper()
	byName := map[string]map[string]any{}
	for _, object := range s.c.Stored(s.group, s.CRD.Spec.Names.Plural) {
		byName[(&objects.Object{Object: object}).GetName()] = object
	}
	return byName
}

// pointAt gives the CRD a conversion webhook behind the Service "conversion" of a namespace.
func (s *subject) pointAt(namespace string, port int32, bundle []byte) {
	s.c.Helper()
	s.edit(func(crd *apiextensionsv1.CustomResourceDefinition) {
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig: &apiextensionsv1.WebhookClientConfig{
					Service:  &apiextensionsv1.ServiceReference{Namespace: namespace, Name: "conversion", Port: &port, Path: new("/theirs")},
					CABundle: bundle,
				},
			},
		}
	})
}

// home is the namespace in which orphan expects the Service.
func (s *subject) home() string { return "home-" + s.namespace + "x" }

// orphan points the CRD at a Service that does not exist.
func (s *subject) orphan() {
	s.c.Helper()
	s.pointAt(s.home(), 443, nil)
}

// awaitBroken waits until the API server has noticed that it cannot convert an older object.
func (s *subject) awaitBroken(name string) {
	s.c.Helper()
	harness.Eventually(s.c, "conversion to fail", func() error {
		_, err := s.through(s.storage).Get(background, name, getLive)
		return harness.Unless(err != nil, "it works")
	})
}

// awaitRescued waits until lifeguard has adopted the CRD and every version can be listed.
func (s *subject) awaitRescued() {
	s.c.Helper()
	s.c.AwaitAdopted(s.name, true)
	for _, version := range s.served {
		harness.Eventually(s.c, "a list of "+s.at(version), func() error {
			_, err := s.through(version).List(background, listAll)
			return err
		})
	}
}

// serviceReturns creates the missing Service, which has lifeguard hand the CRD back.
func (s *subject) serviceReturns() {
	s.c.Helper()
	s.c.Apply(documents(namespace(s.home()), localService(s.home(), "conversion")))
	s.c.AwaitAdopted(s.name, false)
}

func filledGadgets(c *harness.Cluster) *subject {
	c.Helper()
	s := gadgets(c)
	s.store(s.sample("current", "current"))
	return s
}

func (s *subject) live() *apiextensionsv1.CustomResourceDefinition {
	s.c.Helper()
	crd, err := s.c.Clients.CRDs.Get(background, s.name, metav1.GetOptions{})
	harness.Check(s.c, err)
	return crd
}

func (s *subject) wantNotAdopted() {
	s.c.Helper()
	harness.Check(s.c, harness.Unless(s.c.CRD(s.name).Adoption == nil, "%s was adopted", s.name))
}

func (s *subject) create(object *objects.Object) error {
	_, err := s.through(object.GroupVersionKind().Version).Create(background, object, metav1.CreateOptions{})
	return err
}

func (s *subject) get(version, name string) *objects.Object {
	s.c.Helper()
	object, err := s.through(version).Get(background, name, metav1.GetOptions{})
	harness.Check(s.c, err)
	return object
}

// plain is a sample without a finalizer, which the deletion of its CRD takes at once.
func (s *subject) plain(sample, name string) *objects.Object {
	object := s.sample(sample, name)
	object.SetFinalizers(nil)
	return object
}
