package holds

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/match"
)

// canaryPrefix starts the message that denies a dry-run delete of the canary. A stamp for each hold in
// the policy follows.
const canaryPrefix = "holds in force:"

// stamps say, by key, which holds are in a policy. A stamp changes with its hold's expression.
type stamps map[string]string

func parseStamps(message string) stamps {
	_, listed, _ := strings.Cut(message, canaryPrefix)
	found := stamps{}
	for word := range strings.FieldsSeq(listed) {
		key, _, _ := strings.Cut(word, "@")
		found[key] = word
	}
	return found
}

// render writes the holds into the policy. canaryUser is lifeguard's ServiceAccount, whose dry runs
// alone the canary rule denies.
func render(spec *registrationv1.ValidatingAdmissionPolicySpec, all Entries, canaryUser string) stamps {
	rendered := stamps{}
	message := canaryPrefix
	var validations []registrationv1.Validation
	var held []Entry
	for _, key := range slices.Sorted(maps.Keys(all)) {
		hold := all[key]
		if !hold.inPolicy() {
			continue
		}
		validation := deny(hold.User, hold.condition(), names.Product+" "+hold.Reason())
		digest := sha256.Sum256([]byte(validation.Expression))
		rendered[key] = fmt.Sprintf("%s@%x", key, digest[:4])
		message += " " + rendered[key]
		validations = append(validations, validation)
		held = append(held, hold)
	}
	canary := deny(canaryUser, match.IsDryRun+" && "+match.RequestName+" == "+match.String(names.Canary), message)
	spec.Validations = append([]registrationv1.Validation{canary}, validations...)
	spec.MatchConstraints.ResourceRules = rules(held)
	return rendered
}

func deny(user, condition, message string) registrationv1.Validation {
	return registrationv1.Validation{
		Expression: fmt.Sprintf(`!(%s == %s && (%s))`, match.User, match.String(user), condition),
		Message:    message,
		Reason:     new(metav1.StatusReasonForbidden),
	}
}

// rules returns the requests that the policy looks at. The first rule is the one that the chart states.
// The others are there only while a hold needs them.
func rules(holds []Entry) []registrationv1.NamedRuleWithOperations {
	all := []registrationv1.RuleWithOperations{match.Rule([]string{registrationv1.GroupName},
		[]string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"}, registrationv1.Delete)}
	deleted := sets.New[schema.GroupResource]()
	created := sets.New[schema.GroupResource]()
	for _, hold := range holds {
		for _, name := range slices.Concat(hold.Resources, hold.Unseen) {
			deleted.Insert(schema.ParseGroupResource(name))
		}
		for _, name := range hold.HookResources {
			created.Insert(schema.ParseGroupResource(name))
		}
	}
	all = slices.Concat(all, match.Rules(deleted, registrationv1.Delete), match.Rules(created, registrationv1.Create))
	named := make([]registrationv1.NamedRuleWithOperations, len(all))
	for i, rule := range all {
		named[i].RuleWithOperations = rule
	}
	return named
}

// condition is true for those requests of a hold that reach no webhook.
func (e Entry) condition() string {
	isUnseen := fmt.Sprintf(`(request.resource.group == %s || %s)`, match.String(registrationv1.GroupName), match.IsResource(e.Unseen))
	conditions := []string{"false"}
	if e.ObjectsInPolicy && !e.Counted {
		conditions = append(conditions, fmt.Sprintf(`request.operation == "DELETE" && %s && %s == %s`,
			isUnseen, match.Old.Release(), match.String(e.Release.String())))
	}
	if e.ObjectsInPolicy && len(e.Objects) > 0 {
		reachesWebhook := fmt.Sprintf(`%s == %s && %s in %s`,
			match.Old.Label(helm.ManagedByLabel), match.String(helm.ManagedByHelm), match.Old.Release(), match.List(e.Registered))
		conditions = append(conditions, fmt.Sprintf(`request.operation == "DELETE" && (%s || %s && !(%s)) && %s`,
			isUnseen, match.IsResource(e.Resources), reachesWebhook, isListed(match.Old, match.Old.Metadata("name"), slices.Sorted(maps.Keys(e.Objects)))))
	}
	if e.HooksInPolicy && len(e.Hooks) > 0 {
		generated := match.New.Metadata("generateName") + "+" + match.String(generatedSuffix)
		conditions = append(conditions, fmt.Sprintf(`request.operation == "CREATE" && %s && (%s || %s)`,
			match.New.IsDeleteHook(), isListed(match.New, match.New.Metadata("name"), e.Hooks), isListed(match.New, generated, e.Hooks)))
	}
	return strings.Join(conditions, " || ")
}

// isListed is Request.matches in CEL. The list of one item binds the object's key to a variable.
func isListed(object match.Object, name string, keys []string) string {
	return fmt.Sprintf(`[%s+"/"+request.kind.kind+"/"+%s].exists(own, %s.exists(key, own.startsWith("/") ? key.endsWith(own) : key == own))`,
		object.Metadata("namespace"), name, match.List(keys))
}
