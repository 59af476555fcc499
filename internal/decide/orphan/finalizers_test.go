package orphan

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/operator"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func candidates(rights operator.Rights) []operator.Candidate {
	return rights.Candidates([]model.Workload{sample.Operator()}, config.Default())
}

func TestFinalizing(t *testing.T) {
	service := model.Found("Service system/webhook")
	for name, tc := range map[string]struct {
		rights   operator.Rights
		services []model.Fact
		want     model.Fact
	}{
		"nothing":                {services: []model.Fact{absent}, want: absent},
		"the operator":           {rights: sample.Rights("", sample.Controls()), want: present},
		"a Service of its group": {services: []model.Fact{absent, service}, want: service},
		"an unobserved Service":  {services: []model.Fact{unknown}, want: unknown},
	} {
		if got := Finalizing(sample.CRD(), candidates(tc.rights), tc.services); got != tc.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestGroupServices(t *testing.T) {
	requested := func(crd *model.CRD) { crd.Adopt = model.AdoptAlways }
	otherGroup := func(crd *model.CRD) { crd.Group = "other.example" }
	if got := GroupServices([]*model.CRD{sample.CRD(), sample.CRD(sample.Converting, requested), sample.CRD(sample.Converting, otherGroup)}, sample.Group); got != nil {
		t.Errorf("got %v, want none", got)
	}
	if got := GroupServices([]*model.CRD{sample.CRD(sample.Converting), sample.CRD(sample.Converting)}, sample.Group); len(got) != 1 || got[0] != sample.Service {
		t.Errorf("got %v, want it once", got)
	}
}

func TestWhichFinalizersMayGo(t *testing.T) {
	living := sample.Widget("w", sample.Finalized)
	deleting := living
	deleting.Deleting = true
	if IsStuck(living, living.Finalizers) || IsStuck(deleting, []string{"another"}) || !IsStuck(deleting, living.Finalizers) {
		t.Error("only an object that is being deleted, and has a safe finalizer, is stuck")
	}
	suspects := operator.Suspects(candidates(sample.Rights("shop", sample.Writes("*", "*"))), sample.CRD(), "lifeguard")
	for namespace, want := range map[string]string{"shop": "Deployment system/operator may write its objects, and so may be its operator", "other": ""} {
		if got := SuspectObjection(suspects, namespace, "w"); got != want {
			t.Errorf("in %s: got %q", namespace, got)
		}
	}
}
