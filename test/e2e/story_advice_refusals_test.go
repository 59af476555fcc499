//go:build slow

package e2e

import (
	"fmt"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/manifest"
)

// refusalKinds are the messages with which the guard answers a removal, and the lines of each that have a command.
var refusalKinds = []struct {
	name    string
	lines   []string
	arrange func(a *advised)
}{
	{"an uninstall that erases", []string{toStrand, toDrain, toErase}, func(a *advised) { a.uninstalls(a.crd(), a.controller()) }},
	{"an uninstall that strands", []string{toStrand, toDrain}, func(a *advised) {
		a.uninstalls(shipped(a.crd()), a.controller())
		a.patchWidget(`{"metadata":{"finalizers":["` + a.group + `/clean-up"]}}`)
	}},
	{"a volume claim", []string{toStrand, toDrain, toBackUp, toEraseUnsaved}, func(a *advised) {
		a.uninstalls(a.crd(), a.controller())
		create(a.c, claim(a.tenant(), "data", a.ownedByWidget()))
	}},
	{"an object of another release", []string{toStrand, toDrain, toUninstallApp, toErase}, func(a *advised) {
		a.uninstalls(a.crd(), a.controller())
		chart(a.c, a.tenant(), "app", widget(a.group, a.tenant(), "w", "")).Helm("install", "--take-ownership").OK()
	}},
	{"a release that was taken over", []string{toForget, toStrand, toErase}, func(a *advised) {
		a.uninstalls(a.crd(), a.controller())
		chart(a.c, a.name, "successor", a.crd(), a.controller()).Helm("install", "--take-ownership").OK()
		a.c.AwaitGuarded(a.name, "successor")
	}},
	{"an admission policy in the chart", []string{toStrand, toDrain, toErase, toBringBack}, func(a *advised) {
		a.uninstalls(a.crd(), a.controller(), "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\n"+
			"metadata: {name: "+a.name+"}\nspec: {policyName: none, validationActions: [Audit]}\n")
	}},
	{"a hook of several events", []string{toStrand, toDrain, toErase, toRecreateHook, toSeeTheReason}, func(a *advised) {
		a.uninstalls(a.crd(), a.controller(), annotated(configMap("shared-hook"), "helm.sh/hook: 'pre-install,pre-delete'"))
		a.source += configMap("shared-hook")
	}},
	{"a held object", []string{toSeeTheReason}, func(a *advised) {
		a.uninstalls(a.crd(), a.controller())
		a.remove().Fails()
		a.deletes("deployment/operator")
	}},
	{"an upgrade that drops a CRD", []string{toKeepCRDs, toDrain, toErase}, func(a *advised) { a.upgrades(a.crd(), a.controller()) }},
	{"an upgrade that drops the operator", []string{toStrand, toDrain}, func(a *advised) {
		a.upgrades(a.controller(), a.crd())
		a.patchWidget(`{"metadata":{"finalizers":["` + a.group + `/clean-up"]}}`)
	}},
	{"a CRD", []string{toDrain, toErase}, (*advised).deletesCRD},
	{"an object that is being deleted", []string{toDrain, toWait, toErase}, func(a *advised) {
		a.deletesCRD()
		a.patchWidget(`{"metadata":{"finalizers":["` + a.group + `/clean-up"]}}`)
		a.c.Kubectl("delete", "widgets."+a.group, "w", "-n", a.tenant(), "--wait=false").OK()
	}},
	{"an object that cannot be saved", []string{toBackUp, toEraseUnsaved}, func(a *advised) {
		a.deletesCRD()
		a.c.WithInput(widget(a.group, a.tenant(), "w", "")+"noise: "+manifest.Noise(1_450_000)).Kubectl("apply", "--server-side", "-f", "-").OK()
		a.c.Kubectl("annotate", "crd/widgets."+a.group, "crd-lifeguard.io/allow-delete=erase").OK()
	}},
	{"a Namespace", []string{toStrand, toDrain}, func(a *advised) {
		a.applies("", a.ownFinalizer())
		a.source += namespace(a.name)
		a.deletes("namespace/" + a.name)
	}},
	{"an owner", []string{toOrphan, toStrand, toDrain}, func(a *advised) {
		a.applies(ownedBy(a.c, a.name, "owner"), a.ownFinalizer())
		a.c.AwaitRegistered("configmap/owner", "-n", a.name)
		a.source += configMap("owner")
		a.deletes("configmap/owner")
	}},
	{"an Application", []string{toDetach, toStrand, toDrain}, func(a *advised) {
		a.isSynced("argoproj.io/v1", "Application", "resources-finalizer.argocd.argoproj.io",
			fmt.Sprintf("annotations: {argocd.argoproj.io/tracking-id: '%[1]s_%[1]s:apps/Deployment:%[1]s/operator'}", a.name),
			fmt.Sprintf(`{"resources":[{"group":"apps","kind":"Deployment","namespace":%q,"name":"operator"}]}`, a.name))
	}},
	{"a Kustomization", []string{toDetach, toStrand, toDrain}, func(a *advised) {
		a.isSynced("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "finalizers.fluxcd.io",
			fmt.Sprintf("labels: {kustomize.toolkit.fluxcd.io/name: %[1]s, kustomize.toolkit.fluxcd.io/namespace: %[1]s}", a.name),
			fmt.Sprintf(`{"inventory":{"entries":[{"id":"%s_operator_apps_Deployment","v":"v1"}]}}`, a.name))
	}},
	{"a prune", []string{toStrand, toDrain}, func(a *advised) {
		a.isSynced("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "finalizers.fluxcd.io",
			fmt.Sprintf("labels: {kustomize.toolkit.fluxcd.io/name: %[1]s, kustomize.toolkit.fluxcd.io/namespace: %[1]s}", a.name),
			fmt.Sprintf(`{"conditions":[{"type":"Reconciling","status":"True"}],"inventory":{"entries":[{"id":"%s_operator_apps_Deployment","v":"v1"}]}}`, a.name))
		a.deletes("deployment/operator", "--as=system:serviceaccount:flux:controller", "--as-group=system:masters")
	}},
	{"a workload that a person deletes", []string{toDiagnose, toRestore}, func(a *advised) {
		a.applies("", a.ownFinalizer())
		a.deletes("deployment/operator")
	}},
	{"an allowed uninstall", []string{toRestore, toDeleteWebhook}, func(a *advised) {
		a.uninstalls(shipped(a.crd()), a.controller(), emptyService(a.name, "admission"))
		create(a.c, webhookConfiguration("Validating", a.name, deadWebhook(a.name, a.name, "nothing."+a.group)))
	}},
}

func installGitOpsKinds(c *harness.Cluster) {
	create(c, harness.SchemalessCRD("argoproj.io", "applications", "Application"), harness.SchemalessCRD("kustomize.toolkit.fluxcd.io", "kustomizations", "Kustomization"))
}

// tenant is the namespace of the widget.
func (a *advised) tenant() string { return a.name + "-user" }

func (a *advised) ownedByWidget() string { return childOf(a.c, a.tenant(), "widgets."+a.group+"/w") }

// addWidget creates the widget, its Secret, and a claim that has nothing to do with it.
func (a *advised) addWidget(metadata string) {
	create(a.c, namespace(a.tenant()), widget(a.group, a.tenant(), "w", metadata), claim(a.tenant(), "bystander", ""))
	create(a.c, secret(a.tenant(), "login", a.ownedByWidget()))
}

func (a *advised) patchWidget(patch string) {
	a.c.Kubectl("patch", "widgets."+a.group, "w", "-n", a.tenant(), "--type=merge", "-p", patch).OK()
}

func (a *advised) uninstalls(chart ...string) {
	release := a.install(chart)
	a.addWidget("")
	a.c.AwaitGuarded(a.name, a.name)
	a.source = documents(chart...)
	a.remove = func() harness.Result { return release.Helm("uninstall") }
}

func (a *advised) upgrades(dropped, kept string) {
	a.uninstalls(dropped, kept)
	next := chart(a.c, a.name, a.name, kept)
	a.source = dropped
	a.remove = func() harness.Result { return next.Helm("upgrade") }
}

// applies installs the operator without Helm.
func (a *advised) applies(workloadMetadata, widgetMetadata string) {
	a.source = a.controller()
	if workloadMetadata != "" {
		a.source = withMetadata(a.source, workloadMetadata)
	}
	create(a.c, a.crd(), a.source)
	a.addWidget(widgetMetadata)
	a.c.AwaitRegistered("deployment/operator", "-n", a.name)
}

func (a *advised) deletes(args ...string) {
	a.remove = func() harness.Result {
		return a.c.Kubectl(append([]string{"delete", "--wait=false", "-n", a.name}, args...)...)
	}
}

func (a *advised) deletesCRD() {
	a.applies("", "")
	a.source = a.crd()
	a.deletes("crd/widgets." + a.group)
}

// isSynced has an Application or a Kustomization install the operator. Its controller does not run.
func (a *advised) isSynced(apiVersion, kind, finalizer, marks, status string) {
	installer := strings.ToLower(kind) + "/" + a.name
	create(a.c, fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %[3]s, finalizers: [%s]}\nspec: {prune: true}\n", apiVersion, kind, a.name, finalizer))
	a.c.Kubectl("patch", installer, "-n", a.name, "--subresource=status", "--type=merge", "-p", `{"status":`+status+"}").OK()
	a.applies(marks, a.ownFinalizer())
	a.c.AwaitRegistered(installer, "-n", a.name)
	a.deletes(installer)
}
