// Package match builds the rules and the CEL by which lifeguard's webhooks and its admission policy
// select requests. An expression that fails refuses its request, so none reads a field unguarded.
package match

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/argocd"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// Object is a variable of CEL that holds an object, or null.
type Object string

// The objects of a request.
const (
	New Object = "object"
	Old Object = "oldObject"
)

// Parts of a request. A deletecollection has no name.
const (
	RequestName = `request.?name.orValue("")`
	IsDryRun    = `request.?dryRun.orValue(false)`
	User        = `request.userInfo.?username.orValue("")`
)

// String quotes any text. In CEL, Go's escapes for valid UTF-8 mean the same.
func String(s string) string { return strconv.QuoteToASCII(strings.ToValidUTF8(s, "\uFFFD")) }

// List quotes each item.
func List(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = String(item)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

// Among is true if an expression gives one of some words, which have no spaces. A search in one string is
// cheaper than a list, which CEL builds anew for each request.
func Among(expression string, words []string) string {
	return fmt.Sprintf(`%s.contains(" "+%s+" ")`, String(" "+strings.Join(words, " ")+" "), expression)
}

// Metadata reads a text field of the metadata, and gives "" where there is none.
func (o Object) Metadata(field string) string {
	return fmt.Sprintf(`(%[1]s == null ? "" : %[1]s.?metadata.?%s.orValue(""))`, o, field)
}

// CRDGroup reads the API group of a CRD, and gives "" where there is none.
func (o Object) CRDGroup() string {
	return fmt.Sprintf(`(%[1]s == null ? "" : %[1]s.?spec.?group.orValue(""))`, o)
}

// Label reads a label, and gives "" where there is none.
func (o Object) Label(key string) string { return o.Metadata("labels[?" + String(key) + "]") }

// Annotation reads an annotation, and gives "" where there is none.
func (o Object) Annotation(key string) string { return o.Metadata("annotations[?" + String(key) + "]") }

// Release reads the release that Helm's annotations name, as "namespace/name".
func (o Object) Release() string {
	return o.Annotation(helm.NamespaceAnnotation) + `+"/"+` + o.Annotation(helm.NameAnnotation)
}

// Application reads the Application that Argo CD's annotation names, or else its label.
func (o Object) Application() string {
	return fmt.Sprintf(`(%[1]s == "" ? %[2]s : %[1]s.split(":", 2)[0])`, o.Annotation(argocd.TrackingAnnotation), o.Label(argocd.TrackingLabel))
}

// IsDeleteHook is true for the object of a pre-delete or post-delete hook.
func (o Object) IsDeleteHook() string {
	return o.Annotation(helm.HookAnnotation) + `.lowerAscii().contains("-delete")`
}
