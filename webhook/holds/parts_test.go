package holds

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

var crd = model.ObjectRef{GroupKind: model.CRDKind, Name: "widgets.example.com"}

func partsHold(user string, refused model.ObjectRef) Entry {
	parts := []model.Node{{ObjectRef: deployment, Ties: model.Ties{Marks: model.Marks{{Owner: subject.Release}}}}, {ObjectRef: crd}}
	return ExpectParts(user, refused, parts, func(part model.Node) bool { return part.GroupKind == model.CRDKind })
}

// stored is the entries as another replica reads them.
func (all Entries) stored(t *testing.T, now time.Time) Entries {
	t.Helper()
	data, err := encode(all, nil, now)
	if err != nil {
		t.Fatal(err)
	}
	return decode(data, now)
}

func TestAHoldOnParts(t *testing.T) {
	refused := model.NamespaceRef("ns")
	all := Entries{}
	if err := all.holdParts(partsHold("alice", refused), start); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		user             string
		ref              model.ObjectRef
		after            time.Duration
		caused, covering int
	}{
		"its cause":      {"alice", refused, 0, 1, 0},
		"a part":         {"alice", crd, partsLife - time.Second, 0, 1},
		"another object": {"alice", role, 0, 0, 0},
		"another user":   {"bob", crd, 0, 0, 0},
		"a minute later": {"alice", crd, partsLife, 0, 0},
	} {
		if caused, covering := all.stored(t, start.Add(tc.after)).PartsHolds(tc.user, tc.ref); len(caused) != tc.caused || len(covering) != tc.covering {
			t.Errorf("%s: caused %d, and is covered by %d", name, len(caused), len(covering))
		}
	}

	spec := registrationv1.ValidatingAdmissionPolicySpec{MatchConstraints: &registrationv1.MatchResources{}}
	render(&spec, all, "lifeguard")
	if expression := spec.Validations[1].Expression; !strings.Contains(expression, `["ns/Deployment/operator"]`) || len(spec.MatchConstraints.ResourceRules) != 2 {
		t.Errorf("the policy must have the Deployment alone: %s", expression)
	}
	other := Subject{Release: model.Release("ns", "other"), User: "alice"}
	if len(all.liftParts(other)) != 0 || len(all.liftParts(subject)) != 1 || len(all) != 0 {
		t.Errorf("only its own release lifts it, but there is %v", all)
	}
}

func TestATenantsHoldsOnPartsLeaveRoomForOthers(t *testing.T) {
	all := Entries{}
	var err error
	for i := 0; err == nil && i <= maxPerNamespace; i++ {
		err = all.holdParts(partsHold(strconv.Itoa(i), deployment), start)
	}
	if err == nil || all.holdParts(partsHold("admin", crd), start) != nil {
		t.Errorf("there are %d holds, and the last gave %v", len(all), err)
	}
}

func TestACascade(t *testing.T) {
	const collector = "system:serviceaccount:kube-system:generic-garbage-collector"
	all := Entries{}
	all.cascade(Cascade{User: "alice", Target: deployment, UIDs: []types.UID{"a", "b"}, Override: "erase"}, start)
	all = all.stored(t, start.Add(cascadeLife-time.Second))
	for user, want := range map[string]bool{"alice": true, collector: true, "system:kube-controller-manager": true, "bob": false} {
		if all.Cascades(user, "a") != want || all.Inherited(user, []types.UID{"a", "b"}) == "erase" != want {
			t.Errorf("%s may carry it out: %t", user, !want)
		}
	}
	if all.Cascades(collector, "c") || all.allows("alice", "a") || all.Inherited(collector, []types.UID{"a", "c"}) != "" || all.Inherited(collector, nil) != "" {
		t.Error("it covers more than its own objects")
	}
	if len(all.stored(t, start.Add(cascadeLife))) > 0 {
		t.Error("it does not run out")
	}
}

func TestATenantsCascadesEvictOnlyTheirOwn(t *testing.T) {
	all := Entries{}
	all.cascade(Cascade{User: "admin", Target: crd, UIDs: []types.UID{"a"}}, start)
	for i := range 100 {
		all.cascade(Cascade{User: strconv.Itoa(i), Target: deployment, UIDs: slices.Repeat([]types.UID{uuid.NewUUID()}, 500)}, start.Add(time.Second))
	}
	data, err := encode(all, nil, start)
	if size := len(fmt.Sprint(data)); err != nil || size > 200_000 || !all.Cascades("admin", "a") {
		t.Errorf("%d entries take %d bytes: %v", len(all), size, err)
	}
}

func (all Entries) allows(user string, uid types.UID) bool {
	pass, found := all.PassFor(user, uid)
	return found && slices.Contains(pass.AllowedUIDs, uid)
}

func TestAPassKeepsItsTermsOnlyWithinOneAttempt(t *testing.T) {
	all := Entries{}
	all.pass(Pass{Subject: subject, AllowedUIDs: []types.UID{"crd"}, KeptUIDs: []types.UID{"crd"}, Override: "true", InHook: true}, start)
	all.pass(Pass{Subject: subject, AllowedUIDs: []types.UID{"crd"}, Continues: true}, start)
	if pass, found := all.stored(t, start).PassFor("alice", "crd"); !found || pass.Override != "true" || all.allows("alice", "crd") {
		t.Errorf("after the hook the pass is %+v", pass)
	}
	all.pass(Pass{Subject: subject, AllowedUIDs: []types.UID{"crd"}}, start.Add(activeFor))
	if pass, _ := all.PassFor("alice", "crd"); pass.Override != "" || !all.allows("alice", "crd") {
		t.Errorf("in the next attempt it is %+v", pass)
	}
}
