package server

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// pendingTimeout is how long a retirement looks for pending deletions. Lifeguard must always be removable.
const pendingTimeout = 20 * time.Second

// Retirement switches the guard off and hands every CRD back.
type Retirement struct {
	// Namespace is lifeguard's.
	Namespace string
	// OnlyIfRemoved has it do nothing unless Helm or Argo CD is removing lifeguard. The chart's hook also runs
	// when the rendered chart is applied, and when an Application is deleted without its resources.
	OnlyIfRemoved bool
	// Out gets what a person should know.
	Out io.Writer
}

// Run retires lifeguard.
func (r Retirement) Run(ctx context.Context, connection *rest.Config) error {
	clients, err := kube.Connect(connection)
	if err != nil {
		return err
	}
	reader := cluster.Reader{Clients: clients}
	if r.OnlyIfRemoved {
		removed, err := r.isBeingRemoved(ctx, reader)
		if err != nil {
			return fmt.Errorf("finding out whether lifeguard is being removed: %w", err)
		}
		if !removed {
			r.say("Lifeguard is not being removed, so it stays as it is.")
			return nil
		}
	}
	r.namePending(ctx, reader)
	return adoption.Retire(ctx, clients)
}

func (r Retirement) say(line string) { _, _ = fmt.Fprintln(r.Out, text.Line(line)) }

func (r Retirement) isBeingRemoved(ctx context.Context, reader cluster.Reader) (bool, error) {
	live, err := reader.Clients.CoreV1().ServiceAccounts(r.Namespace).Get(ctx, names.Product, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	account := owner.NodeOf(model.ServiceAccountKind, live)
	if application, found := account.Marks.Of(model.ApplicationOwner).Owner.Object(); found {
		installers, err := reader.Installers(ctx, application)
		return slices.ContainsFunc(installers, func(installer model.Installer) bool {
			return installer.Deleting && installer.Cascades && installer.Lists(account.ObjectRef)
		}), err
	}
	release := account.Marks.Release()
	if !release.Exists() {
		return false, nil
	}
	records, err := reader.LatestRecords(ctx, r.Namespace, release.Name)
	if err != nil || len(records) == 0 {
		// Flux may keep the record elsewhere, and runs a hook only when Helm would.
		return account.Marks.Main().Kind == model.HelmReleaseOwner, err
	}
	return records[0].Status() == helm.Uninstalling, nil
}

func (r Retirement) namePending(ctx context.Context, reader cluster.Reader) {
	ctx, cancel := context.WithTimeout(ctx, pendingTimeout)
	defer cancel()
	var all []pipeline.Pending
	cfg, err := reader.Config(ctx, r.Namespace)
	if err == nil {
		all, err = pipeline.NewJudge(ctx, reader, cfg).Pending(ctx)
	}
	for _, pending := range all {
		r.say(pending.Sentence() + " The guard is being switched off now.")
	}
	if err != nil {
		r.say("Whether a controller still retries a refused deletion could not be observed: " + kube.Cause(err))
	}
}
