package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

var now = time.Unix(1_000_000_000, 0)

// withWidgets is a cluster with a converting CRD that has one object, after the given changes.
func withWidgets(changes ...func(*clusterState, *kindStatus)) *clusterState {
	s := newClusterState(now, model.Patience)
	crd := newKindStatus(sample.CRD(sample.Converting))
	crd.objects = 1
	s.kinds = []*kindStatus{crd}
	s.health[sample.Service] = backend.Up
	for _, change := range changes {
		change(s, crd)
	}
	return s
}

func serviceIs(health backend.Health) func(*clusterState, *kindStatus) {
	return func(s *clusterState, _ *kindStatus) { s.health[sample.Service] = health }
}

func operatorIs(state model.State) func(*clusterState, *kindStatus) {
	return func(_ *clusterState, crd *kindStatus) { crd.operator.State = state }
}

func failing(message string) func(*clusterState, *kindStatus) {
	return func(_ *clusterState, crd *kindStatus) {
		crd.failure = apierrors.NewInternalError(errors.New("conversion webhook for example.com/v2 failed: " + message))
	}
}

func abandoned(deleting bool) func(*clusterState, *kindStatus) {
	return func(s *clusterState, crd *kindStatus) {
		object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "w", Finalizers: []string{"example.com/clean-up"}}}
		if deleting {
			object.DeletionTimestamp = new(metav1.NewTime(now))
		}
		crd.note(object)
		crd.operator = model.NotFound()
		crd.sortOut(&orphan.Holders{Kind: crd.CRD, Config: config.Default()}, s.isOverdue)
	}
}

func namespaceTerminatingFor(age time.Duration) func(*clusterState, *kindStatus) {
	return func(s *clusterState, _ *kindStatus) {
		s.terminating = []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "shop", DeletionTimestamp: new(metav1.NewTime(now.Add(-age)))}}}
	}
}

// operatorBesideAService has the operator run in a namespace, and a Service of the right name in "moved".
func operatorBesideAService(namespace string) func(*clusterState, *kindStatus) {
	return func(s *clusterState, crd *kindStatus) {
		s.services = []model.Service{{NamespacedName: types.NamespacedName{Namespace: "moved", Name: sample.Service.Name}}}
		crd.operatorNamespace = namespace
	}
}

func deadAdmissionWebhook(s *clusterState, _ *kindStatus) {
	object := &objects.Object{}
	object.SetKind("ValidatingWebhookConfiguration")
	object.SetName("policy")
	var hook backend.Webhook
	hook.ClientConfig.Service = &registrationv1.ServiceReference{Namespace: "gone", Name: "webhook"}
	hook.Rules = []registrationv1.RuleWithOperations{match.Rule(match.Everything, match.Everything, registrationv1.Update)}
	s.configurations = []backend.Configuration{{Object: object, Webhooks: []backend.Webhook{hook}}}
	s.health[types.NamespacedName{Namespace: "gone", Name: "webhook"}] = backend.Missing
}

func TestDiagnosis(t *testing.T) {
	missing := serviceIs(backend.Missing)
	adopted := func(_ *clusterState, crd *kindStatus) { sample.Adopted(crd.CRD) }
	for name, tc := range map[string]struct {
		cluster *clusterState
		state   model.State
		// causes are those of the findings, and fix is the start of the first command.
		causes, fix string
	}{
		"healthy":                      {withWidgets(), model.Absent, "[]", ""},
		"a missing Service":            {withWidgets(missing), model.Present, "[ServiceMissing]", ""},
		"that, without objects":        {withWidgets(missing, func(_ *clusterState, crd *kindStatus) { crd.objects = 0 }), model.Absent, "[ServiceMissing]", ""},
		"that, adopted":                {withWidgets(missing, adopted), model.Present, "[ServiceMissing]", "kubectl lifeguard backup"},
		"that, with lifeguard down":    {withWidgets(missing, adopted, failing("dial tcp")), model.Present, "[ServiceMissing]", "kubectl lifeguard hand-back"},
		"the operator moved":           {withWidgets(missing, operatorBesideAService("moved")), model.Present, "[ServiceMissing]", "kubectl patch crd/"},
		"a stranger's Service":         {withWidgets(missing, operatorBesideAService("system")), model.Present, "[ServiceMissing]", ""},
		"no endpoints":                 {withWidgets(serviceIs(backend.Down)), model.Present, "[NoEndpoints]", "kubectl get pods"},
		"a refused certificate":        {withWidgets(failing("x509: unknown authority")), model.Present, "[BadCA]", ""},
		"an unreachable webhook":       {withWidgets(failing("dial tcp"), operatorIs(model.Present)), model.Present, "[Unreachable]", ""},
		"a bad answer":                 {withWidgets(failing("returned 0 objects"), operatorIs(model.Absent)), model.Present, "[BadAnswer]", "kubectl annotate"},
		"an unlisted version":          {withWidgets(failing("request to convert CR from an invalid group/version")), model.Present, "[UnlistedVersion]", "kubectl edit"},
		"adopted on request":           {withWidgets(adopted), model.Present, "[Adopted]", "kubectl lifeguard hand-back"},
		"a finalizer that would hang":  {withWidgets(abandoned(false)), model.Absent, "[NoController]", ""},
		"one that hangs its Namespace": {withWidgets(abandoned(true), namespaceTerminatingFor(time.Hour)), model.Present, "[NamespaceStuck]", "kubectl lifeguard rescue namespace/shop"},
		"one cause for a whole chain":  {withWidgets(missing, abandoned(true), namespaceTerminatingFor(time.Second)), model.Present, "[ServiceMissing]", "kubectl lifeguard rescue"},
		"a Namespace that is going":    {withWidgets(namespaceTerminatingFor(time.Second)), model.Absent, "[]", ""},
		"one that is stuck":            {withWidgets(namespaceTerminatingFor(time.Hour)), model.Present, "[NamespaceStuck]", "kubectl describe"},
		"a dead admission webhook":     {withWidgets(deadAdmissionWebhook), model.Present, "[ServiceMissing]", "kubectl delete validatingwebhookconfiguration/policy"},
		"a stored view": {
			withWidgets(func(_ *clusterState, crd *kindStatus) { crd.views = []string{"w"} }), model.Present, "[StoredViews]", "kubectl lifeguard restore --views",
		},
		"a Terminating CRD with a volume": {
			withWidgets(missing, failing("not found"), func(_ *clusterState, crd *kindStatus) {
				crd.Terminating = true
				crd.claims = model.Found("shop/data")
			}), model.Present, "[ServiceMissing DeletionPaused]", "",
		},
		"an unavailable APIService": {
			withWidgets(func(s *clusterState, _ *kindStatus) {
				s.apiServices = []backend.APIService{{Name: "v1.metrics", Fault: "timeout"}}
			}),
			model.Present, "[APIServiceUnavailable]", "kubectl delete apiservice/v1.metrics",
		},
		"a release in uninstalling": {
			withWidgets(func(s *clusterState, _ *kindStatus) {
				s.releases = []helm.Stored{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"name": "app", "status": "uninstalling"}}}}
			}), model.Present, "[ReleaseStuck]", "helm uninstall app -n shop",
		},
		"a problem, and a failed read": {
			withWidgets(missing, func(s *clusterState, _ *kindStatus) { s.report.unobserved("Services", model.Fact{Reason: "forbidden"}) }),
			model.Unobserved, "[ServiceMissing NotObserved]", "",
		},
	} {
		report := tc.cluster.diagnose()
		var causes []Cause
		for _, finding := range report.Findings {
			causes = append(causes, finding.Cause)
		}
		fix := ""
		if len(causes) > 0 && len(report.Findings[0].Fixes) > 0 {
			fix = report.Findings[0].Fixes[0].Command
		}
		if report.State != tc.state || fmt.Sprint(causes) != tc.causes || !strings.HasPrefix(fix, tc.fix) || (fix == "") != (tc.fix == "") {
			t.Errorf("%s: got %s, %v, %q", name, report.State, causes, fix)
		}
	}
}
