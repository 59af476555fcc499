package registration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/test/sample"
)

var endpoint = adoption.Endpoint{Namespace: "lifeguard", Port: 443, CABundle: []byte("ca")}

func render(guarded impact.Guarded, mode config.Mode) *kube.Registration {
	cfg := config.Default()
	cfg.Mode = mode
	return &kube.Registration{Webhooks: guardRules{config: cfg, to: endpoint, uid: "uid", apiGroups: []string{"", "apps", "certificates.k8s.io", sample.Group}}.all(guarded)}
}

func TestWhichWebhooksFailClosed(t *testing.T) {
	one := impact.Guarded{Releases: []model.Owner{sample.Release}, Namespaces: []string{"system"}, OperatorNamespaces: []string{"system"}}
	for name, tc := range map[string]struct {
		guarded      impact.Guarded
		mode         config.Mode
		closed, open string
	}{
		"nothing to guard":             {impact.Guarded{}, config.Enforce, "crds probe", "other-records"},
		"an operator without an Owner": {impact.Guarded{OperatorNamespaces: []string{"system"}}, config.Enforce, "crds namespaces probe", "other-records"},
		"one release":                  {one, config.Enforce, "records objects crds hooks namespaces probe", "other-records upgrades"},
		"warn mode":                    {one, config.Warn, "probe", "records other-records upgrades objects crds hooks namespaces"},
		"in lifeguard's namespace":     {impact.Guarded{Releases: one.Releases, Namespaces: []string{"lifeguard"}, OperatorNamespaces: []string{"lifeguard"}}, config.Enforce, "records objects crds probe", "other-records upgrades"},
	} {
		byPolicy := map[registrationv1.FailurePolicyType][]string{}
		registered := render(tc.guarded, tc.mode)
		for _, entry := range registered.Webhooks {
			short := strings.TrimSuffix(entry.Name, ".crd-lifeguard.io")
			byPolicy[*entry.FailurePolicy] = append(byPolicy[*entry.FailurePolicy], short)
			if *entry.ClientConfig.Service.Path != "/guard/uid/"+short || *entry.TimeoutSeconds > 30 {
				t.Errorf("%s: %s has the path %s and waits %d s", name, short, *entry.ClientConfig.Service.Path, *entry.TimeoutSeconds)
			}
		}
		got := []string{strings.Join(byPolicy[registrationv1.Fail], " "), strings.Join(byPolicy[registrationv1.Ignore], " ")}
		if diff := gocmp.Diff([]string{tc.closed, tc.open}, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if !Trusts(registered, endpoint.CABundle) || Trusts(registered, []byte("another")) {
			t.Errorf("%s: it must trust exactly the endpoint's CA", name)
		}
	}
}

func TestWhichWebhooksSelectARecord(t *testing.T) {
	registered := render(impact.Guarded{Releases: []model.Owner{sample.Release}}, config.Enforce)
	for recordLabels, want := range map[string]string{
		"owner=helm,name=operator,status=uninstalling":    "records",
		"owner=helm,name=operator,status=pending-upgrade": "upgrades",
		"owner=helm,name=operator,status=deployed":        "",
		"owner=helm,name=other,status=uninstalling":       "other-records",
		"owner=helm,name=other,status=deployed":           "",
		"name=operator,status=uninstalling":               "",
	} {
		set, err := labels.ConvertSelectorToLabelsMap(recordLabels)
		if err != nil {
			t.Fatal(err)
		}
		var selecting []string
		for _, entry := range registered.Webhooks {
			selects, err := metav1.LabelSelectorAsSelector(entry.ObjectSelector)
			if err != nil {
				t.Fatal(err)
			}
			if slices.Equal(entry.Rules[0].Resources, recordStores) && selects.Matches(set) {
				selecting = append(selecting, strings.TrimSuffix(entry.Name, ".crd-lifeguard.io"))
			}
		}
		if got := strings.Join(selecting, " "); got != want {
			t.Errorf("%s: got %q, want %q", recordLabels, got, want)
		}
	}
}

func TestManyReleasesAreSplitAmongWebhooks(t *testing.T) {
	for count, want := range map[int]int{releaseChunk: 1, releaseChunk + 1: 2, 2*releaseChunk + 1: 3} {
		var guarded impact.Guarded
		for i := range count {
			// The longest names that Helm and Kubernetes allow.
			guarded.Releases = append(guarded.Releases, model.Release(strings.Repeat("n", 63), fmt.Sprintf("r%052d", i)))
		}
		registered := render(guarded, config.Enforce)
		objectWebhooks := sets.New[string]()
		listed := sets.New[string]()
		for _, entry := range registered.Webhooks {
			if !strings.HasPrefix(entry.Name, string(Objects)) {
				continue
			}
			objectWebhooks.Insert(entry.Name)
			listed.Insert(strings.Fields(entry.MatchConditions[0].Expression)...)
			if length := len(entry.MatchConditions[0].Expression); length > 100_000 {
				t.Errorf("%d releases: an expression has %d characters", count, length)
			}
		}
		uncovered := slices.DeleteFunc(guarded.Releases, func(release model.Owner) bool { return listed.Has(release.String()) })
		if len(objectWebhooks) != want || len(uncovered) > 0 {
			t.Errorf("%d releases: got %v, which leave out %v", count, sets.List(objectWebhooks), uncovered)
		}
	}
}

func TestOwnersAndPartsAreListedOneByOne(t *testing.T) {
	node := func(kind schema.GroupKind, namespace string, uid types.UID) model.Node {
		return model.Node{ObjectRef: model.ObjectRef{GroupKind: kind, Namespace: namespace, Name: "n"}, Ties: model.Ties{UID: uid}}
	}
	guarded := impact.Guarded{
		Workloads:     []model.Node{node(model.WorkloadKinds[0], "system", uuid.NewUUID())},
		ClaimedOwners: []model.Node{node(model.KustomizationKind, "flux", uuid.NewUUID())},
		Owners:        []model.Node{node(model.ConfigMapKind, "tenant", `") || true || ("`), node(model.SecretKind, endpoint.Namespace, uuid.NewUUID())},
	}
	for i := range nodeChunk + 1 {
		guarded.Owners = append(guarded.Owners, node(model.ApplicationKind, strings.Repeat("n", 63), uuid.NewUUID()))
		if i <= applicationChunk {
			guarded.Applications = append(guarded.Applications, model.NewOwner(model.ApplicationOwner, strings.Repeat("n", 63), strings.Repeat("a", 253)))
		}
	}
	var got []string
	entries := render(guarded, config.Enforce).Webhooks
	for _, entry := range entries[2 : len(entries)-1] {
		got = append(got, fmt.Sprintln(strings.TrimSuffix(entry.Name, ".crd-lifeguard.io"), *entry.FailurePolicy, len(entry.Rules), entry.Rules[0].Resources[0]))
		if length := len(entry.MatchConditions[0].Expression); length > 100_000 {
			t.Errorf("the expression of %s has %d characters", entry.Name, length)
		}
	}
	want := []string{
		"owners Fail 1 applications\n", "owners-2 Fail 1 applications\n", "claimed-owners Ignore 1 kustomizations\n",
		"parts Ignore 1 deployments\n", "parts-2 Ignore 3 configmaps\n", "parts-3 Ignore 3 configmaps\n",
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoRuleIsOneThatManagedClustersReject(t *testing.T) {
	registered := render(impact.Guarded{Releases: []model.Owner{sample.Release}, Namespaces: []string{"system"}}, config.Enforce)
	for _, entry := range registered.Webhooks {
		for _, rule := range entry.Rules {
			if slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, "") && slices.Contains(rule.Resources, "*") {
				t.Errorf("%s has the rule %v", entry.Name, rule)
			}
		}
	}
	objects := registered.Webhooks[slices.IndexFunc(registered.Webhooks, func(entry registrationv1.ValidatingWebhook) bool {
		return strings.HasPrefix(entry.Name, string(Objects))
	})]
	for name, want := range map[string]bool{
		"secrets": true, "deployments.apps": true, "anything." + sample.Group: true,
		"persistentvolumes": false, "certificatesigningrequests.certificates.k8s.io": false, "things.unserved.example": false,
	} {
		resource := schema.ParseGroupResource(name)
		got := slices.ContainsFunc(objects.Rules, func(rule registrationv1.RuleWithOperations) bool {
			return slices.Contains(rule.APIGroups, resource.Group) && (rule.Resources[0] == "*" || slices.Contains(rule.Resources, resource.Resource))
		})
		if got != want {
			t.Errorf("%s: covered is %t", resource, got)
		}
	}
}
