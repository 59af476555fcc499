package recording

import (
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

// The commands that are recorded.
const (
	// Uninstall is helm uninstall --no-hooks, and UninstallWithHook runs the chart's pre-delete hook.
	Uninstall         = "uninstall"
	UninstallWithHook = "uninstall with a hook"
	// Upgrade is helm upgrade to a chart that lacks the objects of the keys Dropped.
	Upgrade = "upgrade"
	// DeleteFile is kubectl delete -f.
	DeleteFile = "delete -f"
	// Prune is a sync to a source that has lost the operator, and Deletion follows that of the Application or
	// Kustomization. Only their deletes are recorded, up to the first retry.
	Prune    = "prune"
	Deletion = "deletion"
)

// Dropped are the keys of the objects that the recorded upgrade drops.
var Dropped = []string{"extra", "crd"}

// Operator returns the manifests of the recorded operator. A chart has them without the Namespace.
func Operator(name string) standin.Bundle {
	extra := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra, namespace: " + name + "}\n"
	return standin.Operator{Name: name}.Bundle().Without("role", "binding", "secret").With("extra", extra)
}

// HookName is the name of the ConfigMap that is the chart's pre-delete hook.
const HookName = "pre-delete-hook"

// Hook returns the hook's manifest.
func Hook(operator string) string {
	return `apiVersion: v1
kind: ConfigMap
metadata:
  name: ` + HookName + `
  namespace: ` + operator + `
  annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
`
}

// Class is a group of writes to whose failure a tool reacts in one way.
type Class string

// The classes.
const (
	Nothing         Class = ""
	RecordCreations Class = "the new record"
	RecordUpdates   Class = "the record's updates"
	HookCreations   Class = "the hook"
	// Deletes are those of the operator's own objects.
	Deletes Class = "the deletes"
	Others  Class = "other writes"
)

// IsRecord reports whether the write is to a Helm release record.
func (w Write) IsRecord() bool { return strings.HasPrefix(w.Name, "sh.helm.release.") }

// Class returns the class of the write.
func (w Write) Class() Class {
	switch {
	case w.IsRecord() && w.Verb == "create":
		return RecordCreations
	case w.IsRecord() && w.Verb == "update":
		return RecordUpdates
	case w.Name == HookName && w.Verb != "delete":
		return HookCreations
	case w.Verb == "delete" && w.Name != HookName && !w.IsRecord():
		return Deletes
	}
	return Others
}
