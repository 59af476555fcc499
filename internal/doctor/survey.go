package doctor

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/dependents"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
)

// survey is everything that was read. Nothing uses discovery, which one dead APIService makes partial.
type survey struct {
	patients       []*patient
	configurations []backend.Configuration
	apiServices    []apiService
	terminating    []*corev1.Namespace
	releases       []release.Stored
	services       []dependents.Service
	health         map[types.NamespacedName]backend.Health

	// explained are the Terminating namespaces that some finding accounts for.
	explained sets.Set[string]

	mu     sync.Mutex
	report *Report
}

type apiService struct {
	name    string
	service types.NamespacedName
	// fault is empty if it is available.
	fault string
}

// Examine reads the cluster, going on past whatever it cannot read, and diagnoses it.
func Examine(ctx context.Context, clients *kube.Clients) *Report {
	s := &survey{report: &Report{Findings: []*Finding{}}, health: map[types.NamespacedName]backend.Health{}, explained: sets.New[string]()}
	s.together(
		s.step("CRDs", func() error { return s.readCRDs(ctx, clients) }),
		s.step("admission webhooks", func() (err error) { s.configurations, err = backend.Configurations(ctx, clients); return err }),
		s.step("APIServices", func() (err error) { s.apiServices, err = readAPIServices(ctx, clients); return err }),
		s.step("Helm releases", func() (err error) { s.releases, err = release.Latest(ctx, clients, "", ""); return err }),
		s.step("Services", func() (err error) { s.services, err = dependents.ServiceSource(clients, "").List(ctx); return err }),
		s.step("Namespaces", func() error {
			return kube.NewSource(clients.CoreV1().Namespaces(), kube.Whole[*corev1.Namespace]).Each(ctx, func(namespace *corev1.Namespace) {
				if namespace.DeletionTimestamp != nil {
					s.terminating = append(s.terminating, namespace)
				}
			})
		}),
	)
	var inspections []func()
	for _, name := range s.backends() {
		inspections = append(inspections, s.step("Service "+name.String(), func() error {
			health, err := backend.Inspect(ctx, clients, name)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.health[name] = health
			return err
		}))
	}
	s.together(inspections...)
	return s.diagnose()
}

func (s *survey) step(what string, read func() error) func() {
	return func() {
		if err := read(); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.report.unobserved(what, err)
		}
	}
}

func (*survey) together(steps ...func()) {
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for _, step := range steps {
		group.Go(func() error { step(); return nil })
	}
	_ = group.Wait() // Failures are findings.
}

func (s *survey) readCRDs(ctx context.Context, clients *kube.Clients) error {
	all, err := crds.Reader{Clients: clients}.List(ctx)
	if err != nil {
		return err
	}
	s.report.CRDs = len(all)
	graph := sync.OnceValues(func() (rights.Graph, error) { return rights.ReadGraph(ctx, clients) })
	claims := sync.OnceValue(func() *owned.ClaimOwners { return owned.ReadClaimOwners(ctx, crds.Reader{Clients: clients}) })
	var scans []func()
	for _, crd := range all {
		p := &patient{CRD: crd}
		s.patients = append(s.patients, p)
		scans = append(scans, s.step("the objects of "+crd.Name, func() error {
			if err := p.scan(ctx, clients); err != nil || p.finalized == 0 && p.failure == nil {
				return err
			}
			if p.awaitsRepair() {
				p.claims = claims().OfKind(crd)
			}
			roles, err := graph()
			if err != nil {
				return err
			}
			if p.operator = roles.FindOperator(ctx, clients, crd); p.operator.State == observe.Unobserved {
				return fmt.Errorf("looking for its operator: %s", p.operator.Reason)
			}
			return nil
		}))
	}
	s.together(scans...)
	return nil
}

func readAPIServices(ctx context.Context, clients *kube.Clients) ([]apiService, error) {
	resource := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	return kube.NewSource(clients.Dynamic.Resource(resource), func(object *unstructured.Unstructured) apiService {
		found := apiService{name: object.GetName()}
		found.service.Namespace, _, _ = unstructured.NestedString(object.Object, "spec", "service", "namespace")
		found.service.Name, _, _ = unstructured.NestedString(object.Object, "spec", "service", "name")
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, item := range conditions {
			if condition, _ := item.(map[string]any); condition["type"] == "Available" && condition["status"] == "False" {
				found.fault = fmt.Sprint(condition["message"])
			}
		}
		return found
	}).List(ctx)
}
