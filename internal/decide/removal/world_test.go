package removal_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

const (
	admin      = "admin"
	controller = "system:serviceaccount:argocd:controller"
	collector  = "system:serviceaccount:kube-system:generic-garbage-collector"
)

func node(kind schema.GroupKind, namespace, name string) model.Node {
	ref := model.ObjectRef{GroupKind: kind, Namespace: namespace, Name: name}
	return model.Node{ObjectRef: ref, Ties: model.Ties{UID: types.UID(name), Marks: sample.Marks(sample.Release)}}
}

// The objects of sample.Release, and an owner of its operator.
var (
	record     = node(model.SecretKind, "system", "record")
	crd        = node(model.CRDKind, "", sample.CRD().Name)
	otherCRD   = node(model.CRDKind, "", "gizmos."+sample.Group)
	deployment = sample.Operator().Node()
	settings   = node(model.ConfigMapKind, "system", "settings")
	role       = node(schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}, "", "rights")
	hook       = node(schema.GroupKind{Group: "batch", Kind: "Job"}, "system", "clean-up")
	owner      = node(model.ApplicationKind, "argocd", "app")
)

// listed names some objects as a manifest does, which gives each a namespace.
func listed(nodes ...model.Node) []model.ObjectRef {
	var refs []model.ObjectRef
	for _, each := range nodes {
		each.Namespace = "system"
		refs = append(refs, each.ObjectRef)
	}
	return refs
}

func uninstall(attempt string) removal.Request {
	write := removal.Write{Release: sample.Release, Attempt: attempt, Objects: listed(crd, deployment, settings, role), Hooks: listed(hook)}
	return removal.Request{Operation: removal.Uninstall, User: admin, Object: record, Write: write}
}

func upgrade(remaining ...model.Node) removal.Request {
	return removal.Request{Operation: removal.Upgrade, User: admin, Object: record, Write: removal.Write{Release: sample.Release, Objects: listed(remaining...)}}
}

func deletion(user string, object model.Node) removal.Request {
	return removal.Request{Operation: removal.Delete, User: user, Object: object, AsPart: object.IsWorkload()}
}

func creation(object model.Node) removal.Request {
	return removal.Request{Operation: removal.CreateHook, User: admin, Object: object}
}

// allowed is a verdict that lets some objects go.
func allowed(override string, going ...model.Node) *verdict.Verdict {
	r := model.Removal{Change: model.NewChange(), Override: model.Override{Value: override, Holder: deployment.ObjectRef, UID: deployment.UID}}
	for _, each := range going {
		r.Add(each)
	}
	return verdict.New(r, nil)
}

func refused() *verdict.Verdict {
	return verdict.Failed(model.Removal{}, verdict.UnknownImpact, model.Fact{})
}

// world is the entries, with a clock.
type world struct {
	*testing.T
	entries removal.Entries
	now     time.Time
}

func newWorld(t *testing.T) *world {
	return &world{T: t, now: time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)}
}

func (w *world) before(r removal.Request) (removal.Request, removal.Standing) {
	w.entries = w.entries.At(w.now)
	r.Arrived = w.now
	return r, removal.Before(w.entries, r)
}

// after returns what a verdict on a request leads to, and applies nothing.
func (w *world) after(r removal.Request, v *verdict.Verdict, parts ...model.Node) (removal.Answer, removal.Change) {
	r, standing := w.before(r)
	return removal.After(r, standing, removal.Judgement{Verdict: v, Parts: parts})
}

// send takes a request along the path.
func (w *world) send(r removal.Request, v *verdict.Verdict, parts ...model.Node) removal.Answer {
	w.Helper()
	answer, change := w.after(r, v, parts...)
	w.apply(change)
	return answer
}

func (w *world) apply(change removal.Change) {
	w.Helper()
	if err := change.Apply(w.entries); err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantHeld(want bool, requests ...removal.Request) {
	w.Helper()
	for _, r := range requests {
		if _, standing := w.before(r); standing.Held != want {
			w.Errorf("the request of %s on %s: held is %t", r.User, r.Object.Title(), standing.Held)
		}
	}
}

// termsOf returns a removal of one object, as the terms of a request leave it.
func (w *world) termsOf(r removal.Request) model.Removal {
	r, standing := w.before(r)
	judged := model.Removal{Override: r.Object.Override()}
	standing.Terms(r).Apply(&judged, []types.UID{crd.UID})
	return judged
}
