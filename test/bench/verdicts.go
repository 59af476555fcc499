package main

import (
	"context"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// outcome is the answer that a timed verdict must give.
type outcome string

const (
	allowed outcome = "allowed"
	refused outcome = "refused"
)

// A server-side dry run gets the whole verdict, and writes no hold, pass or snapshot.
var dryRun = []string{metav1.DryRunAll}

func verdict(t harness.T, name string, want outcome, request func(context.Context) error) func() time.Duration {
	return func() time.Duration {
		var err error
		took := timed(func() { err = request(context.Background()) })
		asWanted := want == allowed && err == nil || want == refused && apierrors.IsForbidden(err)
		harness.Check(t, harness.Unless(asWanted, "%s was not %s: %v", name, want, err))
		return took
	}
}

func deleteVerdict(t harness.T, remove func(context.Context, string, metav1.DeleteOptions) error, name string, want outcome) func() time.Duration {
	return verdict(t, name, want, func(ctx context.Context) error { return remove(ctx, name, metav1.DeleteOptions{DryRun: dryRun}) })
}

func recordName(release string, revision int) string {
	return "sh.helm.release.v1." + release + ".v" + strconv.Itoa(revision)
}

func uninstallVerdict(c *harness.Cluster, namespace, release string, want outcome) func() time.Duration {
	return verdict(c, release, want, func(ctx context.Context) error {
		_, err := c.Clients.CoreV1().Secrets(namespace).Patch(ctx, recordName(release, 1), types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"status":"uninstalling"}}}`), metav1.PatchOptions{DryRun: dryRun})
		return err
	})
}

func upgradeVerdict(c *harness.Cluster, namespace, release string) func() time.Duration {
	records := c.Clients.CoreV1().Secrets(namespace)
	record, err := records.Get(context.Background(), recordName(release, 1), metav1.GetOptions{})
	harness.Check(c, err)
	record.Labels[helm.StatusLabel] = string(helm.PendingUpgrade)
	record.ObjectMeta = metav1.ObjectMeta{Name: recordName(release, 2), Labels: record.Labels}
	return verdict(c, release, allowed, func(ctx context.Context) error {
		_, err := records.Create(ctx, record, metav1.CreateOptions{DryRun: dryRun})
		return err
	})
}
