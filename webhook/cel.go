package webhook

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
)

// celString quotes any text. In CEL, Go's escapes for valid UTF-8 mean the same.
func celString(s string) string { return strconv.QuoteToASCII(strings.ToValidUTF8(s, "\uFFFD")) }

func celList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = celString(item)
	}
	return "[" + strings.Join(quoted, ",") + "]"
}

// celMeta reads a label or an annotation, and gives "" where there is none. An error in a match
// condition would refuse the request.
func celMeta(object, field, key string) string {
	return fmt.Sprintf(`%s.?metadata.?%s[?%s].orValue("")`, object, field, celString(key))
}

// celRelease is the release of the object being deleted, as "namespace/name".
var celRelease = celMeta("oldObject", "annotations", release.NamespaceAnnotation) + `+"/"+` +
	celMeta("oldObject", "annotations", release.NameAnnotation)

var celIsPreDeleteHook = celMeta("object", "annotations", hookAnnotation) + `.lowerAscii().contains("pre-delete")`

// A manifest does not say that a kind is cluster-scoped, so such an object matches in any namespace.
const celIsThatHook = `request.?namespace.orValue("") == "" ? hook.endsWith("/"+request.kind.kind+"/"+request.name)` +
	` : hook == request.namespace+"/"+request.kind.kind+"/"+request.name`

const hookAnnotation = "helm.sh/hook"
