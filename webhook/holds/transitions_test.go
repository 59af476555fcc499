package holds

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

var (
	start   = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	subject = Subject{Release: model.Release("ns", "r"), User: "alice", RecordNamespace: "ns"}

	deployment    = object("apps", "Deployment", "operator")
	role          = object("rbac.authorization.k8s.io", "ClusterRole", "operator")
	configuration = object("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "operator")
)

func object(group, kind, name string) model.ObjectRef {
	return model.ObjectRef{GroupKind: schema.GroupKind{Group: group, Kind: kind}, Namespace: "ns", Name: name}
}

// helmVersion is what a write of the record shows of the Helm that made it.
type helmVersion func(*Write)

func helm39(*Write) {}

func helm3(w *Write) {
	w.Stored.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "Helm", FieldsV1: metav1.NewFieldsV1(`{"f:data":{"f:release":{}}}`)}}
}

func helm4(w *Write) { w.Record.ApplyMethod = "ssa" }

// world is the entries and a clock.
type world struct {
	t      *testing.T
	all    Entries
	now    time.Time
	writes int
}

func newWorld(t *testing.T) *world { return &world{t: t, all: Entries{}, now: start} }

// wait lets time pass, and takes the entries through their stored form as each write does.
func (w *world) wait(d time.Duration) {
	w.t.Helper()
	data, err := encode(w.all, nil, w.now)
	if err != nil {
		w.t.Fatal(err)
	}
	w.now = w.now.Add(d)
	w.all = decode(data, w.now)
}

func (w *world) expect(by helmVersion, contents helm.Contents) Entry {
	w.writes++
	write := Write{
		Subject: subject, Record: &helm.Record{}, Contents: contents, Stored: helm.Stored{Value: fmt.Append(nil, w.writes)},
		ReachesWebhook: func(helm.Hook) bool { return true }, ResourceOf: model.ObjectRef.GuessResource,
		IsRegistered: func(resource schema.GroupResource) bool { return resource.Resource != "persistentvolumes" },
	}
	by(&write)
	return Expect(write)
}

func (w *world) refuse(hold Entry) {
	w.t.Helper()
	for _, step := range []func(Entry, time.Time) error{w.all.begin, w.all.hold} {
		if err := step(hold, w.now); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) refuseUninstall(by helmVersion, manifest ...model.ObjectRef) {
	w.t.Helper()
	w.refuse(w.expect(by, helm.Contents{Deleted: manifest}))
}

func deletion(o model.ObjectRef) Request {
	meta := &metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, ResourceVersion: "1", Annotations: map[string]string{
		helm.NameAnnotation: "r", helm.NamespaceAnnotation: "ns",
	}}
	if o == role {
		meta.Namespace = ""
	}
	return Request{Action: DeleteObject, User: "alice", Group: o.Group, Kind: o.Kind, Object: meta}
}

var purge = Request{Action: PurgeRecord, User: "alice", Object: &metav1.ObjectMeta{Namespace: "ns", Labels: map[string]string{helm.NameLabel: "r"}}}

func (w *world) send(r Request, wantRefused bool) {
	w.t.Helper()
	if _, refused := w.all.HoldOn(r, w.now); refused != wantRefused {
		w.t.Fatalf("%s %s after %v: refused is %t", r.Kind, r.Object.GetName(), w.now.Sub(start), refused)
	}
	w.all.count(r, w.now)
}

func (w *world) wantInPolicy(want bool) {
	w.t.Helper()
	if got := w.all[subject.Key()].inPolicy(); got != want {
		w.t.Fatalf("after %v: in the policy is %t", w.now.Sub(start), got)
	}
}

func (w *world) upgrade(manifest ...model.ObjectRef) {
	w.all.upgrade(Upgrade{Subject: subject, Contents: &helm.Contents{Deleted: manifest}}, w.now)
}

func TestTransitions(t *testing.T) {
	const refused, allowed = true, false
	for name, story := range map[string]func(w *world){
		"each object is refused once, however slow Helm is": func(w *world) {
			w.refuseUninstall(helm4, deployment, role)
			w.wait(9 * time.Minute)
			w.send(deletion(deployment), refused)
			w.wait(9 * time.Minute)
			w.send(deletion(role), refused)
			w.send(deletion(deployment), allowed)
			w.wait(shortTail)
			if len(w.all) != 0 {
				w.t.Fatalf("left: %+v", w.all)
			}
		},
		"a killed Helm's hold lapses": func(w *world) {
			w.refuseUninstall(helm4, deployment)
			w.wait(patience)
			w.send(deletion(deployment), allowed)
		},
		"another user, namespace or name is not held": func(w *world) {
			w.refuseUninstall(helm4, deployment)
			other := deletion(deployment)
			other.User = "bob"
			w.send(other, allowed)
			w.send(deletion(model.ObjectRef{GroupKind: deployment.GroupKind, Namespace: "elsewhere", Name: "operator"}), allowed)
			w.send(deletion(object("apps", "Deployment", "kept")), allowed)
		},
		"two attempts are refused twice": func(w *world) {
			w.refuseUninstall(helm4, deployment)
			w.refuseUninstall(helm4, deployment)
			w.send(deletion(deployment), refused)
			w.send(deletion(deployment), refused)
			w.send(deletion(deployment), allowed)
		},
		"a request that is put through admission again is refused again": func(w *world) {
			w.refuseUninstall(helm4, deployment)
			w.send(deletion(deployment), refused)
			again := deletion(deployment)
			again.Object.SetResourceVersion("2")
			w.send(again, refused)
			w.wait(shortTail)
			w.send(again, allowed)
		},
		"a crash before the verdict fails closed, without the policy": func(w *world) {
			_ = w.all.begin(w.expect(helm4, helm.Contents{Deleted: []model.ObjectRef{deployment}}), w.now)
			w.wait(time.Minute)
			w.wantInPolicy(false)
			w.send(deletion(deployment), refused)
		},
		"Helm 3's webhook configurations are held past its last visible delete": func(w *world) {
			w.refuseUninstall(helm3, deployment, configuration)
			w.send(deletion(deployment), refused)
			w.send(purge, allowed)
			w.wait(longTail - time.Second)
			w.wantInPolicy(true)
			w.wait(time.Second)
			w.wantInPolicy(false)
		},
		"a kind that no webhook sees is left to the policy": func(w *world) {
			w.refuseUninstall(helm4, deployment, object("", "PersistentVolume", "data"))
			w.send(deletion(deployment), refused)
			w.wait(longTail - time.Second)
			w.wantInPolicy(true)
			w.wait(time.Second)
			w.wantInPolicy(false)
		},
		"a hold stays in the policy for as long as its HelmRelease is being deleted": func(w *world) {
			hold := w.expect(helm4, helm.Contents{Deleted: []model.ObjectRef{deployment, configuration}})
			hold.HelmRelease = model.Reference{Kind: "HelmRelease", Name: "r"}
			w.refuse(hold)
			w.send(deletion(deployment), refused)
			w.wait(24 * time.Hour)
			w.wantInPolicy(true)
			w.send(deletion(deployment), allowed)
			w.all.stopFollowing([]model.Reference{hold.HelmRelease})
			w.wait(0)
			w.wantInPolicy(false)
		},
		"Helm 3.9 may purge after a long wait": func(w *world) {
			w.refuseUninstall(helm39, deployment)
			w.send(deletion(deployment), refused)
			w.wait(6 * time.Minute)
			w.wantInPolicy(false)
			w.send(purge, refused)
			w.send(purge, allowed)
		},
		"a hook is held, and no object, since Helm stops there": func(w *world) {
			hook := helm.Hook{ObjectRef: object("batch", "Job", "wipe-"), Generated: true, Running: true}
			w.refuse(w.expect(helm3, helm.Contents{Deleted: []model.ObjectRef{deployment}, Hooks: []helm.Hook{hook}}))
			w.send(deletion(deployment), allowed)
			creation := func(prefix string) Request {
				return Request{Action: CreateHook, User: "alice", Kind: "Job", Object: &metav1.ObjectMeta{Namespace: "ns", GenerateName: prefix, Name: prefix + "x7k2p"}}
			}
			w.send(creation("other-"), allowed)
			w.send(creation("wipe-"), refused)
		},
		"an upgrade frees only what it drops while Helm is at work": func(w *world) {
			w.refuseUninstall(helm3, deployment, role)
			w.wait(5 * time.Minute)
			w.upgrade(deployment)
			w.wait(time.Minute)
			w.send(deletion(role), allowed)
			w.send(deletion(deployment), refused)
		},
		"an upgrade ends a hold once it has gone quiet": func(w *world) {
			w.refuseUninstall(helm3, deployment, configuration)
			w.send(deletion(deployment), refused)
			w.upgrade(deployment, configuration)
			w.wantInPolicy(true)
			w.wait(quiet)
			w.wantInPolicy(false)
		},
		"an unreadable record holds all that names the release": func(w *world) {
			w.refuse(ExpectAnything(subject))
			w.wait(9 * time.Minute)
			w.send(deletion(deployment), refused)
			w.send(deletion(deployment), refused)
			w.wait(uncountedLife)
			w.send(deletion(deployment), allowed)
		},
		"so does a manifest too long to list": func(w *world) {
			var manifest []model.ObjectRef
			for i := range 2000 {
				manifest = append(manifest, object("", "ConfigMap", fmt.Sprint("settings-", i)))
			}
			w.refuseUninstall(helm4, manifest...)
			w.send(deletion(deployment), refused)
			if data, _ := encode(w.all, nil, w.now); len(data[subject.Key()]) > 1000 {
				w.t.Fatalf("it takes %d bytes", len(data[subject.Key()]))
			}
		},
		"a kind of the same name in another group is not held": func(w *world) {
			w.refuseUninstall(helm4, object("aws.example", "ProviderConfig", "default"))
			w.send(deletion(object("gcp.example", "ProviderConfig", "default")), allowed)
			w.send(deletion(object("aws.example", "ProviderConfig", "default")), refused)
		},
		"a pass replaces a hold, and counts only past the hooks": func(w *world) {
			w.refuseUninstall(helm4, deployment)
			w.all.pass(Pass{Subject: subject, AllowedUIDs: []types.UID{"crd"}, InHook: true}, w.now)
			w.send(deletion(deployment), allowed)
			inHook := w.all.allows("alice", "crd") || w.all[subject.Key()].inUse(w.now)
			w.all.pass(Pass{Subject: subject, Continues: true}, w.now)
			w.wait(time.Second)
			if inHook || !w.all.allows("alice", "crd") || w.all.allows("bob", "crd") || w.all.allows("alice", "reinstalled") {
				w.t.Fatalf("in the hook: %t; after it: %+v", inHook, w.all)
			}
		},
		"a pass is in use for as long as its deletes come": func(w *world) {
			w.all.pass(Pass{Subject: subject}, w.now)
			for range 30 {
				w.wait(activeFor / 2)
				w.all.renewPass(subject, w.now)
			}
			busy := w.all[subject.Key()].inUse(w.now)
			w.wait(activeFor)
			if !busy || w.all[subject.Key()].inUse(w.now) {
				w.t.Fatalf("while busy: %t; then: %+v", busy, w.all)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { story(newWorld(t)) })
	}
}

func TestAVerdictCanTakeAReleaseFromTheWebhookToThePolicy(t *testing.T) {
	all := Entries{}
	hold := Entry{Subject: subject, Writes: []string{"one"}, Objects: map[string]Awaited{"ns/ConfigMap/c": {Deletes: 1}}, Registered: []string{"ns/r"}}
	if err := all.begin(hold, start); err != nil {
		t.Fatal(err)
	}
	hold.Registered = nil
	if err := all.hold(hold, start); err != nil || len(all[subject.Key()].Registered) > 0 {
		t.Errorf("%v, %+v", err, all)
	}
}

func TestNoNamespaceFillsTheStore(t *testing.T) {
	all := Entries{}
	place := func(namespace string, i int) error {
		return all.hold(ExpectAnything(Subject{User: fmt.Sprint(namespace, i), RecordNamespace: namespace}), start)
	}
	for i := range maxPerNamespace {
		if err := place("tenant", i); err != nil {
			t.Fatal(err)
		}
	}
	if err := place("tenant", maxPerNamespace); err == nil || !strings.Contains(err.Error(), "over 32 removals in namespace tenant") {
		t.Errorf("got %v", err)
	}
	if err := place("other", 0); err != nil || len(all) != maxPerNamespace+1 {
		t.Errorf("got %v and %d entries", err, len(all))
	}
}

func TestAForgedKindDoesNotReachThePolicy(t *testing.T) {
	hold := newWorld(t).expect(helm4, helm.Contents{Deleted: []model.ObjectRef{object("*", "Pod", "a"), object("", "*", "b"), object("", "pods/exec", "c"), deployment}})
	if got := strings.Join(hold.Resources, " "); got != "deployments.apps" {
		t.Errorf("got %q", got)
	}
}
