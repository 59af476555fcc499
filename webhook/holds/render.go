package holds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

// canaryPrefix starts the message that denies a dry-run delete of the canary. The generation of the holds follows.
const canaryPrefix = "holds in force:"

// generationIn finds the generation in the canary's message, or in an error that quotes it.
func generationIn(message string) (generation int64, found bool) {
	_, rest, found := strings.Cut(message, canaryPrefix)
	// A message without a number stands for 0.
	_, _ = fmt.Sscanf(rest, " generation %d", &generation)
	return generation, found
}

func generationOf(live *admissionPolicy) int64 {
	if len(live.Spec.Validations) == 0 {
		return 0
	}
	generation, _ := generationIn(live.Spec.Validations[0].Message)
	return generation
}

// render writes the holds into the policy. canaryUser is lifeguard's ServiceAccount, whose dry runs
// alone the first validation denies.
func render(spec *registrationv1.ValidatingAdmissionPolicySpec, stored *state, canaryUser string) {
	isCanary := match.IsDryRun + " && " + match.RequestName + " == " + match.String(names.Canary)
	spec.Validations = []registrationv1.Validation{deny(canaryUser, isCanary, fmt.Sprintf("%s generation %d", canaryPrefix, stored.generation))}
	deleted, created := sets.New[schema.GroupResource](), sets.New[schema.GroupResource]()
	for _, key := range slices.Sorted(maps.Keys(stored.entries.Holds)) {
		hold := stored.entries.Holds[key]
		if hold.IsEmpty() {
			continue
		}
		spec.Validations = append(spec.Validations, deny(hold.User, condition(hold), text.Line(names.Product+" "+hold.Reason())))
		for _, name := range hold.Deleted {
			deleted.Insert(schema.ParseGroupResource(name))
		}
		for _, name := range hold.Created {
			created.Insert(schema.ParseGroupResource(name))
		}
	}
	// The first rule is the one that the chart states. The others are there only while a hold needs them.
	configurations := match.Rule([]string{registrationv1.GroupName}, []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"}, registrationv1.Delete)
	spec.MatchConstraints.ResourceRules = []registrationv1.NamedRuleWithOperations{{RuleWithOperations: configurations}}
	for _, rule := range slices.Concat(match.Rules(deleted, registrationv1.Delete), match.Rules(created, registrationv1.Create)) {
		spec.MatchConstraints.ResourceRules = append(spec.MatchConstraints.ResourceRules, registrationv1.NamedRuleWithOperations{RuleWithOperations: rule})
	}
}

func deny(user, condition, message string) registrationv1.Validation {
	return registrationv1.Validation{
		Expression: fmt.Sprintf(`!(%s == %s && (%s))`, match.User, match.String(user), condition),
		Message:    message,
		Reason:     new(metav1.StatusReasonForbidden),
	}
}

// condition is Hold.Refuses in CEL, for a request of the hold's user.
func condition(hold removal.Hold) string {
	deleted := keyOf(match.Old, match.Old.Metadata("name"))
	var deletes []string
	if len(hold.Objects) > 0 {
		deletes = append(deletes, deleted+" in "+match.List(hold.Objects))
	}
	if hold.Record != "" {
		deletes = append(deletes, deleted+" == "+match.String(hold.Record)+` && !request.?options.?propagationPolicy.hasValue()`)
	}
	if hold.ByMarks {
		deletes = append(deletes, match.Old.Release()+" == "+match.String(hold.Release.String()))
	}
	var hooks []string
	if len(hold.Hooks) > 0 {
		generated := match.New.Metadata("generateName") + "+" + match.String(removal.Generated)
		hooks = append(hooks, fmt.Sprintf(`[%s,%s].exists(key, key in %s)`, keyOf(match.New, match.New.Metadata("name")), keyOf(match.New, generated), match.List(hold.Hooks)))
	}
	if hold.AnyHook {
		hooks = append(hooks, match.New.Metadata("namespace")+" == "+match.String(hold.Release.Namespace))
	}
	return fmt.Sprintf(`request.operation == "DELETE" ? request.?options.?gracePeriodSeconds.orValue(0) != %d && (%s) : request.operation == "CREATE" && %s && (%s)`,
		removal.GraceOfNow, anyOf(deletes), match.New.IsDeleteHook(), anyOf(hooks))
}

// keyOf builds the key by which a hold names an object.
func keyOf(object match.Object, name string) string {
	return `request.kind.kind+"."+request.kind.group+"/"+` + object.Metadata("namespace") + `+"/"+` + name
}

func anyOf(conditions []string) string {
	if len(conditions) == 0 {
		return "false"
	}
	return strings.Join(conditions, " || ")
}
