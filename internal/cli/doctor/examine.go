package doctor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
)

// Options say how to examine a cluster.
type Options struct {
	Config *config.Config
	// ServerNamespace is lifeguard's.
	ServerNamespace string
	// Patience is how long a deletion may take before it counts as stuck.
	Patience time.Duration
}

// clusterState is everything that was read. CRDs are not taken from discovery, which one dead APIService makes partial.
type clusterState struct {
	now      time.Time
	patience time.Duration

	// kinds are the CRDs, and then the built-in kinds.
	kinds          []*kindStatus
	gaps           []cluster.Gap
	configurations []backend.Configuration
	apiServices    []backend.APIService
	terminating    []*corev1.Namespace
	releases       []helm.Stored
	services       []model.Service
	health         map[types.NamespacedName]backend.Health

	mu     sync.Mutex
	report *Report
}

func newClusterState(now time.Time, patience time.Duration) *clusterState {
	return &clusterState{now: now, patience: patience, report: &Report{Findings: []*Finding{}}, health: map[types.NamespacedName]backend.Health{}}
}

func (s *clusterState) isOverdue(deletedAt time.Time) bool { return s.now.Sub(deletedAt) > s.patience }

// read is one part of the examination. If it fails, the report says that what was not examined.
type read struct {
	what string
	run  func() error
}

// Examine reads the cluster, going on past whatever it cannot read, and diagnoses it.
func Examine(ctx context.Context, reader cluster.Reader, options Options) *Report {
	s := newClusterState(time.Now(), options.Patience)
	judge := pipeline.NewJudge(ctx, reader, options.Config)
	var reading sync.WaitGroup
	reading.Go(func() { s.report.Lifeguard = ExamineLifeguard(ctx, reader.Clients, judge, options.ServerNamespace) })
	// Only the search of the kinds shows progress.
	reading.Go(func() { s.readAll(context.Background(), s.surroundings(ctx, reader)) })
	if crds, err := judge.CRDs(ctx); err != nil {
		s.unobserved("CRDs", err)
	} else {
		s.readKinds(ctx, reader, options, crds)
	}
	reading.Wait()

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
	s.readAll(ctx, inspections)
	s.report.Findings = append(s.report.Findings, s.report.Diagnose()...)
	return s.diagnose()
}

// surroundings are the reads of all that objects can wait for, other than finalizers.
func (s *clusterState) surroundings(ctx context.Context, reader cluster.Reader) []read {
	return []read{
		{"Namespaces", func() error { return s.readNamespaces(ctx, reader.Clients) }},
		{"admission webhooks", func() (err error) {
			s.configurations, err = backend.Configurations(ctx, reader.Clients)
			return err
		}},
		{"APIServices", func() (err error) {
			s.apiServices, err = backend.APIServices(ctx, reader.Clients)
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
	}
}

// readAll shows its progress where ctx says.
func (s *clusterState) readAll(ctx context.Context, reads []read) {
	task := progress.Start(ctx, "Examining", len(reads))
	defer task.End()
	kube.InParallel(len(reads), func(i int) {
		defer task.Step()
		if err := reads[i].run(); err != nil {
			s.unobserved(reads[i].what, err)
		}
	})
}

func (s *clusterState) unobserved(what string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.unobserved(what, kube.Unobserved(err))
}

func (s *clusterState) readNamespaces(ctx context.Context, clients *kube.Clients) error {
	return kube.NewSource(clients.CoreV1().Namespaces(), kube.Whole[*corev1.Namespace]).Each(ctx, func(namespace *corev1.Namespace) {
		if namespace.DeletionTimestamp != nil {
			s.terminating = append(s.terminating, namespace)
		}
	})
}

func (s *clusterState) readKinds(ctx context.Context, reader cluster.Reader, options Options, crds []*model.CRD) {
	for _, crd := range crds {
		s.kinds = append(s.kinds, newKindStatus(crd))
	}
	var all []cluster.Kind
	all, s.gaps = reader.AllKinds(ctx, crds)
	slices.SortFunc(all, func(a, b cluster.Kind) int { return cmp.Compare(a.Resource.String(), b.Resource.String()) })
	for _, kind := range all {
		if kind.CRD == nil {
			s.kinds = append(s.kinds, newKindStatus(kind.Described()))
		}
	}
	s.report.CRDs = len(crds)
	s.report.Kinds = len(s.kinds)

	finder := holders.NewFinder(ctx, reader, options.Config, crds, options.ServerNamespace)
	claims := sync.OnceValue(func() *impact.ClaimOwners { return reader.ClaimOwners(ctx) })
	var scans []read
	for _, k := range s.kinds {
		scans = append(scans, read{"the objects of " + k.Name, func() error {
			if err := k.scan(ctx, reader.Clients); err != nil {
				return err
			}
			if k.awaitsRepair() {
				k.claims = claims().OfKind(k.CRD)
			}
			return k.findControllers(ctx, finder, s.isOverdue)
		}})
	}
	s.readAll(ctx, scans)
	s.readWaitsFor(ctx, reader, crds)
}
