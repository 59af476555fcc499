package doctor

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
)

// clusterState is everything that was read. Nothing uses discovery, which one dead APIService makes partial.
type clusterState struct {
	crds           []*crdStatus
	configurations []backend.Configuration
	apiServices    []apiService
	terminating    []*corev1.Namespace
	releases       []helm.Stored
	services       []model.Service
	health         map[types.NamespacedName]backend.Health

	// explained are the Terminating namespaces that some finding accounts for.
	explained sets.Set[string]

	mu     sync.Mutex
	report *Report
}

func newClusterState() *clusterState {
	return &clusterState{report: &Report{Findings: []*Finding{}}, health: map[types.NamespacedName]backend.Health{}, explained: sets.New[string]()}
}

type apiService struct {
	name    string
	service types.NamespacedName
	// fault is empty if it is available.
	fault string
}

// read is one part of the examination. If it fails, the report says that what was not examined.
type read struct {
	what string
	run  func() error
}

// Examine reads the cluster, going on past whatever it cannot read, and diagnoses it. serverNamespace is
// lifeguard's.
func Examine(ctx context.Context, reader cluster.Reader, cfg *config.Config, serverNamespace string) *Report {
	s := newClusterState()
	judge := pipeline.NewJudge(ctx, reader, cfg)
	s.readAll([]read{
		{"lifeguard", func() error {
			s.report.Lifeguard = ExamineLifeguard(ctx, reader.Clients, judge, serverNamespace)
			return nil
		}},
		{"CRDs", func() error {
			all, err := judge.CRDs()
			s.readCRDs(ctx, reader, cfg, all)
			return err
		}},
		{"Namespaces", func() error { return s.readNamespaces(ctx, reader.Clients) }},
		{"admission webhooks", func() (err error) {
			s.configurations, err = backend.Configurations(ctx, reader.Clients)
			return err
		}},
		{"APIServices", func() (err error) {
			s.apiServices, err = readAPIServices(ctx, reader.Clients)
			return err
		}},
		{"Helm releases", func() (err error) {
			s.releases, err = reader.LatestRecords(ctx, metav1.NamespaceAll, "")
			return err
		}},
		{"Services", func() (err error) {
			s.services, err = reader.Services(ctx, metav1.NamespaceAll)
			return err
		}},
	})
	var inspections []read
	for _, name := range s.backends() {
		inspections = append(inspections, read{"Service " + name.String(), func() error {
			health, err := backend.Inspect(ctx, reader.Clients, name)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.health[name] = health
			return err
		}})
	}
	s.readAll(inspections)
	s.report.Findings = append(s.report.Findings, s.report.Diagnose()...)
	return s.diagnose(time.Now())
}

func (s *clusterState) readAll(reads []read) {
	kube.InParallel(len(reads), func(i int) {
		if err := reads[i].run(); err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.report.unobserved(reads[i].what, err)
		}
	})
}

func (s *clusterState) readNamespaces(ctx context.Context, clients *kube.Clients) error {
	return kube.NewSource(clients.CoreV1().Namespaces(), kube.Whole[*corev1.Namespace]).Each(ctx, func(namespace *corev1.Namespace) {
		if namespace.DeletionTimestamp != nil {
			s.terminating = append(s.terminating, namespace)
		}
	})
}

func (s *clusterState) readCRDs(ctx context.Context, reader cluster.Reader, cfg *config.Config, all []*model.CRD) {
	s.report.CRDs = len(all)
	operators := reader.Operators(ctx, cfg)
	claims := sync.OnceValue(func() *impact.ClaimOwners { return reader.ClaimOwners(ctx) })
	var scans []read
	for _, crd := range all {
		status := &crdStatus{CRD: crd}
		s.crds = append(s.crds, status)
		scans = append(scans, read{"the objects of " + crd.Name, func() error {
			if err := status.scan(ctx, reader.Clients); err != nil {
				return err
			}
			if status.awaitsRepair() {
				status.claims = claims().OfKind(crd)
			}
			return status.findOperator(ctx, operators)
		}})
	}
	s.readAll(scans)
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
