package helm

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const nextManifest = `---
# Source: chart/templates/all.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  template:
    metadata: {labels: {version: 2}}
    spec: {serviceAccount: old-spelling}
---
apiVersion: v1
kind: List
items:
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide, namespace: ignored}, rules: [{verbs: [update]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: local}, roleRef: {kind: ClusterRole, name: wide}}
- {apiVersion: v1, kind: Secret, metadata: {name: key}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  conversion: {webhook: {clientConfig: {service: {namespace: ns, name: webhook}}}}
`

func parseUpgrade(manifest string) (Upgrade, error) {
	record := &Record{Name: "r", Namespace: "ns", Manifest: manifest}
	contents, err := record.Contents()
	if err != nil {
		return Upgrade{}, err
	}
	return record.Upgrade(contents)
}

func TestAnUpgradesManifest(t *testing.T) {
	for _, manifest := range []string{nextManifest, strings.ReplaceAll(nextManifest, "\n", "\r\n")} {
		u, err := parseUpgrade(manifest)
		if err != nil || len(u.Workloads) != 1 || len(u.RBAC.Roles) != 1 || len(u.RBAC.Bindings) != 1 {
			t.Fatalf("got %+v, %v", u.Manifest, err)
		}
		got := fmt.Sprintln(u.Workloads[0], u.Workloads[0].ServiceAccount, u.Workloads[0].PodLabels, u.RBAC.Roles[0].NamespacedName,
			u.RBAC.Bindings[0].NamespacedName, u.Converter("widgets.example.com"), u.Converter("other.example.com"))
		if want := "Deployment ns/operator old-spelling map[version:2] /wide ns/local ns/webhook /\n"; got != want {
			t.Errorf("got %s", got)
		}
	}
}

func TestABadRoleIsAnErrorThatQuotesNothing(t *testing.T) {
	_, err := parseUpgrade(strings.Replace(nextManifest, "[{verbs: [update]}]", "secret-text", 1))
	if !errors.Is(err, ErrCorrupt) || strings.Contains(err.Error(), "secret-text") {
		t.Errorf("got %v", err)
	}
}
