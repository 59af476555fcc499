package e2e

import (
	"strconv"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

func monitoringCRDs() []string {
	const group = "monitoring.coreos.com"
	return []string{harness.SchemalessCRD(group, "servicemonitors", "ServiceMonitor"), harness.SchemalessCRD(group, "prometheusrules", "PrometheusRule")}
}

func TestTheChartsOptions(t *testing.T) {
	c, lifeguard := shared(t)
	render := func(values string) harness.Result {
		return c.WithInput(values).Helm("template", "crd-lifeguard", harness.Chart(), "-n", "crd-lifeguard", "-f", "-",
			"--set", "service.port="+strconv.Itoa(lifeguard.Port))
	}
	render("").OK("kind: PodDisruptionBudget", "replicas: 2").Omits("pprof", "kind: NetworkPolicy", "monitoring.coreos.com/v1", "cert-manager.io")
	render("replicaCount: 1").OK().Omits("PodDisruptionBudget")
	render("{hostNetwork: true, ports: {webhook: 10251}}").OK("hostNetwork: true", "-address=:10251", "containerPort: 10251", "maxSurge: 0")
	render("ports: {webhook: 8080}").Fails("must differ")
	render("networkPolicy: {enabled: true}").Fails("needs networkPolicy.apiServers")

	everything := render(`{serviceMonitor: {enabled: true, labels: {release: monitoring}}, prometheusRule: {enabled: true}, pprof: {enabled: true},
		networkPolicy: {enabled: true, apiServers: [{ipBlock: {cidr: 192.0.2.0/24}}]}, runAsUser: null, tolerations: [{operator: Exists}],
		nodeSelector: {pool: system}, podLabels: {team: platform}, certManager: {enabled: true}}`).
		OK("-pprof-port=6060", "release: monitoring", "alert: CRDLifeguardDown", "team: platform").Omits("runAsUser")
	create(c, monitoringCRDs()...)
	harness.Eventually(t, "the API server to accept every object", func() error {
		return c.WithInput(everything.Stdout).Kubectl("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-").Err()
	})
}
