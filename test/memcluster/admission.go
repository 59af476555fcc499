package memcluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/authentication/user"
)

// writeTimeout is the longest that kube-apiserver works on one write.
const writeTimeout = 34 * time.Second

// review is one write on its way through admission.
type review struct {
	*admission.VersionedAttributes
	// request lacks the objects, as it does for CEL.
	request *admissionv1.AdmissionRequest
	// objects are the old and the new object, as far as there are any.
	objects []*unstructured.Unstructured
	// namespace is nil for an object that is in none.
	namespace *corev1.Namespace
	// versions are all those in which the resource is served.
	versions []string
}

// admit validates a write, and passes it through the policies and then the webhooks.
func (op *operation) admit(ctx context.Context, verb admission.Operation, old, object *unstructured.Unstructured) error {
	if op.skipsAdmission {
		return nil
	}
	if object != nil {
		if problems := validate(newRecord(object)); len(problems) > 0 {
			return op.invalid(problems...)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	r := op.newReview(verb, old, object)
	err := op.admitOnce(ctx, r)
	if err == nil && op.AdmitTwice {
		err = op.admitOnce(ctx, r)
	}
	return cmp.Or(err, ctx.Err())
}

func (op *operation) admitOnce(ctx context.Context, r *review) error {
	if op.resource() != policies && op.resource() != bindings {
		if err := op.applyPolicies(r); err != nil {
			return err
		}
	}
	if rules.IsExemptAdmissionConfigurationResource(r) {
		return nil
	}
	return op.callWebhooks(ctx, r)
}

func (op *operation) newReview(verb admission.Operation, old, object *unstructured.Unstructured) *review {
	r := &review{versions: []string{op.Resource.Version}}
	// A nil pointer in an interface would not be null in CEL.
	var before, after runtime.Object
	if old != nil {
		before, r.objects = old, append(r.objects, old)
	}
	name := op.Name
	if object != nil {
		after, r.objects, name = object, append(r.objects, object), object.GetName()
	}
	namespace := op.Namespace
	if op.resource() == namespaces && verb != admission.Create {
		// The path /namespaces/NAME is read as both a namespace and a name.
		namespace = op.Name
	} else if stored := op.store.get(namespaces, "", namespace); stored != nil {
		r.namespace = stored.typed().(*corev1.Namespace)
	}
	if op.kind.crd != nil {
		for _, version := range op.kind.crd.Spec.Versions {
			r.versions = append(r.versions, version.Name)
		}
	}
	gvk := op.kind.gvk()
	attributes := admission.NewAttributesRecord(after, before, gvk, namespace, name, op.Resource, op.Subresource, verb,
		op.options(verb), op.DryRun, &user.DefaultInfo{Name: op.User, Groups: op.Groups})
	r.VersionedAttributes = &admission.VersionedAttributes{
		Attributes: attributes, VersionedKind: gvk,
		VersionedOldObject: admission.NewLazyObject(before), VersionedObject: admission.NewLazyObject(after),
	}
	r.request = plugincel.CreateAdmissionRequest(attributes, metav1.GroupVersionResource(op.Resource), metav1.GroupVersionKind(gvk))
	return r
}

func (op *operation) options(verb admission.Operation) runtime.Object {
	var dryRun []string
	if op.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	typeOf := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind}
	}
	switch verb {
	case admission.Create:
		return &metav1.CreateOptions{TypeMeta: typeOf("CreateOptions"), DryRun: dryRun, FieldManager: op.URL.Query().Get("fieldManager")}
	case admission.Update:
		return &metav1.UpdateOptions{TypeMeta: typeOf("UpdateOptions"), DryRun: dryRun, FieldManager: op.URL.Query().Get("fieldManager")}
	default:
		options := op.DeleteOptions
		options.TypeMeta, options.DryRun = typeOf("DeleteOptions"), dryRun
		return &options
	}
}

// knownAt returns the objects of a resource that this API server knew at a time.
func (s *Server) knownAt(resource schema.GroupResource, at time.Time) []*record {
	if s.lag == (Lag{}) {
		return s.cluster.store.list(resource)
	}
	return s.cluster.store.listBefore(resource, func(w *write) bool { return w.Time.Add(s.lag.Admission).After(at) })
}

// matchesRule takes a rule for any served version as one for the request's version, under the match policy
// Equivalent. The objects are not converted.
func (r *review) matchesRule(rule registrationv1.RuleWithOperations, policy *registrationv1.MatchPolicyType) bool {
	isExact := policy != nil && *policy == registrationv1.Exact
	if !isExact && slices.ContainsFunc(r.versions, func(version string) bool { return slices.Contains(rule.APIVersions, version) }) {
		rule.APIVersions = []string{"*"}
	}
	return (&rules.Matcher{Rule: rule, Attr: r}).Matches()
}

func (r *review) matchesSelectors(byNamespace, byObject *metav1.LabelSelector) bool {
	switch {
	case r.GetResource().GroupResource() == namespaces && !selects(byNamespace, r.objects[len(r.objects)-1]):
		return false
	case r.namespace != nil && !selects(byNamespace, r.namespace):
		return false
	}
	return slices.ContainsFunc(r.objects, func(object *unstructured.Unstructured) bool { return selects(byObject, object) })
}

func selects(selector *metav1.LabelSelector, object metav1.Object) bool {
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(object.GetLabels()))
}
