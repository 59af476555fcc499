package harness

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// AwaitGuarded waits until the guard's registration covers a release.
func (c *Cluster) AwaitGuarded(namespace, release string) {
	c.Helper()
	Eventually(c, "the registration of "+release, func() error { return Unless(c.IsGuarded(namespace, release), "it is not guarded") })
}

// AwaitRegistered waits until the guard's registration covers the objects that kubectl get finds.
func (c *Cluster) AwaitRegistered(args ...string) {
	c.Helper()
	const uids = `go-template={{if .items}}{{range .items}}{{.metadata.uid}} {{end}}{{else}}{{.metadata.uid}}{{end}}`
	Eventually(c, "the registration of "+args[0], func() error {
		registered := c.Kubectl("get", "validatingwebhookconfiguration", names.Product, "-o", "json").OK().Stdout
		found := c.Kubectl(append([]string{"get", "-o", uids}, args...)...)
		isMissing := func(uid string) bool { return !strings.Contains(registered, uid) }
		return cmp.Or(found.Err(), Unless(!slices.ContainsFunc(strings.Fields(found.Stdout), isMissing), "it lacks some of %s", found.Stdout))
	})
}

// IsGuarded reports whether the guard's registration covers a release.
func (c *Cluster) IsGuarded(namespace, release string) bool {
	c.Helper()
	registration, err := c.Clients.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(context.Background(), names.Product, metav1.GetOptions{})
	Check(c, err)
	for _, webhook := range registration.Webhooks {
		for _, condition := range webhook.MatchConditions {
			if strings.Contains(condition.Expression, " "+namespace+"/"+release+" ") {
				return true
			}
		}
	}
	return false
}
