package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
)

// subject is what check, backup and drain are about: a Helm release, or any object that may be deleted.
type subject struct {
	// record is a release's newest. It is nil for an object.
	record *helm.Stored
	node   model.Node
}

// subjectHelp explains their argument.
const subjectHelp = `A TARGET is the name of a Helm release, or KIND/NAME as in kubectl: a crd,
a namespace, an application, a kustomization, or any owner of an operator.`

// usualResources settle the names that other projects use too.
var usualResources = map[string]string{
	"application":   "applications.argoproj.io",
	"kustomization": "kustomizations.kustomize.toolkit.fluxcd.io",
	"helmrelease":   "helmreleases.helm.toolkit.fluxcd.io",
}

func (s *session) findSubject(ctx context.Context, argument string) (subject, error) {
	resource, name, isObject := strings.Cut(argument, "/")
	if !isObject {
		record, err := s.findRelease(ctx, s.namespace, argument)
		return subject{record: &record}, err
	}
	node, err := s.findObject(ctx, resource, name)
	if err != nil || node.GroupKind != model.HelmReleaseKind {
		return subject{node: node}, err
	}
	// The server judges a HelmRelease by the uninstall that Flux then runs.
	installers, err := s.reader().Installers(ctx, node.ObjectRef)
	if err != nil || len(installers) == 0 || !installers[0].Cascades || !installers[0].Release.Exists() {
		return subject{node: node}, err
	}
	record, err := s.findRelease(ctx, installers[0].Release.Namespace, installers[0].Release.Name)
	return subject{record: &record}, err
}

func (s *session) findObject(ctx context.Context, resource, name string) (model.Node, error) {
	mapping, err := s.mappingOf(ctx, cmp.Or(usualResources[strings.ToLower(resource)], resource))
	if err != nil {
		return model.Node{}, err
	}
	if name == "" || len(content.IsPathSegmentName(name)) > 0 {
		return model.Node{}, fmt.Errorf("%q is not the name of an object", name)
	}
	ref := model.ObjectRef{GroupKind: mapping.GroupKind, Name: name}
	if mapping.Namespaced {
		ref.Namespace = s.namespace
	}
	found, err := s.clients.MetadataOf(mapping.Resource, ref.Namespace).Named(name).List(ctx)
	if err != nil {
		return model.Node{}, fmt.Errorf("reading %s: %w", ref.Title(), err)
	}
	if len(found) > 0 {
		return owner.NodeOf(ref.GroupKind, found[0]), nil
	}
	var hint string
	if elsewhere, _ := s.clients.MetadataOf(mapping.Resource, metav1.NamespaceAll).Named(name).List(ctx); len(elsewhere) > 0 {
		hint = "; try -n " + elsewhere[0].Namespace
	}
	return model.Node{}, fmt.Errorf("there is no %s%s", ref.Title(), hint)
}

func namespaceKind() cluster.Kind {
	return cluster.Kind{GroupKind: model.NamespaceKind, Resource: corev1.SchemeGroupVersion.WithResource("namespaces")}
}

// mappingOf looks a resource up as kubectl does. The usual ones need no discovery.
func (s *session) mappingOf(ctx context.Context, resource string) (cluster.Kind, error) {
	switch resource {
	case "crd":
		return cluster.Kind{GroupKind: model.CRDKind, Resource: kube.CRDResource}, nil
	case "namespace", "ns":
		return namespaceKind(), nil
	}
	if len(validation.IsDNS1123Subdomain(resource)) == 0 && strings.Contains(resource, ".") {
		if crd, err := s.reader().CRD(ctx, resource); err == nil {
			return cluster.Kind{GroupKind: crd.GroupKind(), Resource: crd.Readable(), Namespaced: crd.Namespaced}, nil
		}
	}
	mapper, err := s.flags.ToRESTMapper()
	if err != nil {
		return cluster.Kind{}, err
	}
	withVersion, withoutVersion := schema.ParseResourceArg(strings.ToLower(resource))
	kind, err := mapper.KindFor(withoutVersion.WithVersion(""))
	if err != nil && withVersion != nil {
		kind, err = mapper.KindFor(*withVersion)
	}
	if err != nil {
		return cluster.Kind{}, fmt.Errorf("looking up the kind %q: %w", resource, err)
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return cluster.Kind{}, fmt.Errorf("looking up the kind %q: %w", resource, err)
	}
	return cluster.Kind{GroupKind: kind.GroupKind(), Resource: mapping.Resource, Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}, nil
}

// findRelease returns a release's newest record, from its namespace or from wherever Flux keeps it.
func (s *session) findRelease(ctx context.Context, releaseNamespace, name string) (helm.Stored, error) {
	release := model.Release(releaseNamespace, name)
	if !release.Exists() {
		return helm.Stored{}, fmt.Errorf("%q is not the name of a Helm release", name)
	}
	var elsewhere string
	for _, namespace := range []string{release.Namespace, ""} {
		records, err := s.reader().LatestRecords(ctx, namespace, release.Name)
		if err != nil {
			return helm.Stored{}, err
		}
		for _, stored := range records {
			if stored.Namespace == release.Namespace {
				return stored, nil
			}
			if record, err := s.reader().Record(ctx, stored); err == nil && record.Owner().Is(release) {
				return stored, nil
			}
			elsewhere = "; try -n " + stored.Namespace
		}
	}
	return helm.Stored{}, fmt.Errorf("there is no release %s in namespace %s%s", release.Name, release.Namespace, elsewhere)
}

func (s *session) releaseNames(ctx context.Context) ([]string, error) {
	records, err := s.reader().LatestRecords(ctx, s.namespace, "")
	found := make([]string, len(records))
	for i, record := range records {
		found[i] = record.Release()
	}
	return found, err
}

// judged is a verdict, with the real name of its release if it is on one.
type judged struct {
	*verdict.Verdict
	release model.Owner
}

func (j judged) title() string {
	if j.release.Exists() {
		return j.release.Title()
	}
	return j.Subject.Title()
}

// judge gives the verdict on the removal of a subject by a person.
func (s *session) judge(ctx context.Context, judge *pipeline.Judge, about subject, hooks bool) judged {
	if about.record == nil {
		// The controller of an installer that is being deleted still has the removal before it, and retries a refused one.
		about.node.Deleting = about.node.Deleting && !model.IsInstaller(about.node.GroupKind)
		return judged{Verdict: judge.Delete(ctx, pipeline.Deletion{Node: about.node})}
	}
	attempt := helm.Uninstall{Before: *about.record}
	var err error
	attempt.Record, err = s.reader().Record(ctx, attempt.Before)
	if err == nil {
		attempt.Contents, err = attempt.Record.Contents()
	}
	if err != nil {
		return judged{Verdict: pipeline.UnreadableUninstall(attempt.Before, err), release: attempt.Before.StorageID()}
	}
	attempt.StartsHook = hooks && attempt.Record.HasPreDeleteHook()
	return judged{Verdict: judge.Uninstall(ctx, attempt), release: attempt.Record.Owner()}
}

// readerOf is the user, who may see every name in a verdict: it was made with their own rights.
func readerOf(v *verdict.Verdict) verdict.Reader {
	reader := verdict.Reader{ListsAll: sets.New[string](), RemoveOwner: owner.RemovalAdvice}
	for _, finding := range v.Findings {
		reader.ListsAll.Insert(finding.CRD.Name)
	}
	for _, resource := range v.AlongResources() {
		reader.ListsAll.Insert(resource.String())
	}
	return reader
}
