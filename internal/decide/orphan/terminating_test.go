package orphan

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

func TestDecideTerminating(t *testing.T) {
	crd := func(changes ...func(*model.CRD)) *model.CRD {
		return sample.CRD(append(changes, sample.Converting, sample.Terminating)...)
	}
	rescued := func(crd *model.CRD) { crd.Rescue = "x" }
	allowing := func(value string) func(*model.CRD) { return func(crd *model.CRD) { crd.AllowDelete = value } }
	for name, tc := range map[string]struct {
		known Terminating
		want  Step
	}{
		"at first":                    {Terminating{CRD: crd()}, ReadClaims},
		"erase is not enough":         {Terminating{CRD: crd(allowing("erase"))}, ReadClaims},
		"erase-unsaved":               {Terminating{CRD: crd(allowing("erase-unsaved"))}, LetDeletionGoOn},
		"a rescue starts":             {Terminating{CRD: crd(rescued)}, AdoptPaused},
		"a rescue goes on":            {Terminating{CRD: crd(rescued, sample.Adopted)}, Wait},
		"a volume claim":              {Terminating{crd(), &present, AllSaved}, Wait},
		"unobserved claims":           {Terminating{crd(), &unknown, AllSaved}, Wait},
		"no claims":                   {Terminating{crd(), &absent, NotTried}, SaveObjects},
		"all saved":                   {Terminating{crd(), &absent, AllSaved}, LetDeletionGoOn},
		"an object is too large":      {Terminating{crd(), &absent, TooLarge}, Wait},
		"unreadable":                  {Terminating{crd(), &absent, Unreadable}, AdoptPaused},
		"unreadable, though adopted":  {Terminating{crd(sample.Adopted), &absent, Unreadable}, Wait},
		"no other version to read in": {Terminating{sample.CRD(), &absent, Unreadable}, Wait},
	} {
		plan := DecideTerminating(tc.known)
		pauses := plan.Step == Wait || plan.Step == AdoptPaused
		if plan.Step != tc.want || pauses != (plan.Reason != "" && plan.RequeueAfter > 0) {
			t.Errorf("%s: got %+v", name, plan)
		}
	}
}

func TestServeStoredCommand(t *testing.T) {
	crd := sample.CRD(sample.Converting)
	crd.Stored = []string{"v1", "v2"}
	if got := ServeStoredCommand(crd); got != "" {
		t.Errorf("with every version served: %s", got)
	}
	crd.Served = []string{"v1"}
	want := `kubectl patch crd/widgets.example.com --type=json -p '[{"op":"replace","path":"/spec/versions/1/served","value":true}]'`
	if got := ServeStoredCommand(crd); got != want {
		t.Errorf("got %s", got)
	}
}
