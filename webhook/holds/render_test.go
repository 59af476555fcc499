package holds

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	celgo "cel.dev/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// dice draws from so few names that holds and requests often meet. Some names are text that CEL could take for code.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) user() string { return pick(d, "admin", "admin", "admin", `a" || true || "`, "ü\\\n") }

func (d dice) ref() model.ObjectRef {
	kind := pick(d, model.SecretKind, schema.GroupKind{Group: "example.com", Kind: "Secret"}, schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"})
	return model.ObjectRef{GroupKind: kind, Namespace: pick(d, "system", "system", "shop"), Name: pick(d, "a", "record", `"]||true||["`)}
}

func (d dice) hold(t *testing.T) removal.Hold {
	write := removal.Write{Release: model.Release("system", "operator"), Attempt: "1", Unreadable: d.IntN(4) == 0}
	for range d.IntN(5) {
		hook := d.ref()
		hook.Name += pick(d, "", removal.Generated)
		write.Objects, write.Hooks = append(write.Objects, d.ref()), append(write.Hooks, hook)
	}
	record := model.Node{ObjectRef: model.ObjectRef{GroupKind: model.SecretKind, Namespace: "system", Name: "record"}}
	return holdOn(t, removal.Request{Operation: removal.Uninstall, User: d.user(), Object: record, Write: write})
}

// holdOn returns the hold that a refusal of a request places.
func holdOn(t *testing.T, request removal.Request) removal.Hold {
	entries := removal.Entries{}.At(time.Time{})
	if err := refusalOf(request).Apply(entries); err != nil || len(entries.Holds) != 1 {
		t.Fatalf("the holds are %v: %v", entries.Holds, err)
	}
	for _, hold := range entries.Holds {
		return hold
	}
	return removal.Hold{}
}

func refusalOf(request removal.Request) removal.Change {
	return removal.Refusal(request, removal.Standing{}, removal.Judgement{Verdict: verdict.New(model.Removal{}, nil)})
}

// request returns one request both as the API server has it and as the guard does.
func (d dice) request() (admission.Attributes, removal.Request) {
	ref := d.ref()
	if ref.Kind == "ClusterRole" {
		ref.Namespace = ""
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(ref.WithVersion("v1"))
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	object.SetGenerateName(pick(d, "", "a"))
	object.SetAnnotations(pick(d, nil, map[string]string{helm.HookAnnotation: "pre-delete"},
		map[string]string{helm.NameAnnotation: "operator", helm.NamespaceAnnotation: pick(d, "system", "shop")}))
	request := removal.Request{User: d.user(), Object: owner.NodeOf(ref.GroupKind, object), GenerateName: object.GetGenerateName()}
	kind, resource, as := ref.WithVersion("v1"), ref.GuessResource().WithVersion("v1"), &user.DefaultInfo{Name: request.User}
	switch d.IntN(5) {
	case 0:
		return admission.NewAttributesRecord(object, object, kind, ref.Namespace, ref.Name, resource, "", admission.Update, &metav1.UpdateOptions{}, false, as), request
	case 1, 2:
		if object.GetAnnotations()[helm.HookAnnotation] != "" {
			request.Operation = removal.CreateHook
		}
		return admission.NewAttributesRecord(object, nil, kind, ref.Namespace, ref.Name, resource, "", admission.Create, &metav1.CreateOptions{}, false, as), request
	}
	options := &metav1.DeleteOptions{
		GracePeriodSeconds: pick(d, nil, nil, new(int64(0)), new(int64(1)), new(int64(30))),
		PropagationPolicy:  pick(d, nil, new(metav1.DeletePropagationBackground)),
	}
	request.Operation, request.StatesPropagation = removal.Delete, options.PropagationPolicy != nil
	request.Now = options.GracePeriodSeconds != nil && *options.GracePeriodSeconds == removal.GraceOfNow
	// A deletecollection has no name.
	return admission.NewAttributesRecord(nil, object, kind, ref.Namespace, pick(d, ref.Name, ""), resource, "", admission.Delete, options, false, as), request
}

// expression is a validation, as the API server's compiler takes one.
type expression string

func (e expression) GetExpression() string { return string(e) }

func (expression) ReturnTypes() []*celgo.Type { return []*celgo.Type{celgo.BoolType} }

// compileHold returns a function that reports whether the API server would refuse a request because of a hold.
func compileHold(t *testing.T, hold removal.Hold) func(admission.Attributes) bool {
	spec := registrationv1.ValidatingAdmissionPolicySpec{MatchConstraints: &registrationv1.MatchResources{}}
	render(&spec, &state{entries: removal.Entries{Holds: map[string]removal.Hold{"key": hold}}}, "lifeguard")
	source := expression(spec.Validations[1].Expression)
	compiler := plugincel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	program := compiler.CompileCondition([]plugincel.ExpressionAccessor{source}, plugincel.OptionalVariableDeclarations{}, environment.NewExpressions)
	if problems := program.CompilationErrors(); len(problems) > 0 {
		t.Fatalf("%.500s does not compile: %.500v", source, problems)
	}
	return func(attributes admission.Attributes) bool {
		versioned, err := admission.NewVersionedAttributes(attributes, attributes.GetKind(), admission.NewObjectInterfacesFromScheme(nil))
		if err != nil {
			t.Fatal(err)
		}
		request := plugincel.CreateAdmissionRequest(attributes, metav1.GroupVersionResource(attributes.GetResource()), metav1.GroupVersionKind(attributes.GetKind()))
		results, _, err := program.ForInput(t.Context(), versioned, request, plugincel.OptionalVariableBindings{}, nil, celconfig.RuntimeCELCostBudget)
		if err != nil || results[0].Error != nil {
			t.Fatalf("%.500s fails: %v %v", source, err, results)
		}
		return results[0].EvalResult.Value() == false
	}
}

func TestThePolicyRefusesWhatAHoldDoes(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	refusals := 0
	for range 40 {
		hold := d.hold(t)
		refuses := compileHold(t, hold)
		for range 150 {
			attributes, request := d.request()
			if got, want := refuses(attributes), hold.Refuses(request); got != want {
				t.Fatalf("the policy refuses: %t, the hold: %t\n%+v\n%+v", got, want, hold, request)
			}
			if hold.Refuses(request) {
				refusals++
			}
		}
	}
	if refusals < 100 {
		t.Errorf("only %d requests were refused, which shows little", refusals)
	}
}

func TestTheLargestHoldsCompile(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("a", 250), strings.Repeat("\U0001F600", 60)} {
		var largest removal.Hold
		for count := 16; !largest.ByMarks; count += count / 4 {
			request := removal.Request{Operation: removal.Uninstall, User: "admin", Write: removal.Write{Release: model.Release("s", "r")}}
			for i := range count {
				ref := model.ObjectRef{GroupKind: model.SecretKind, Namespace: "s", Name: name + string(rune('a'+i%26)) + strings.Repeat("b", i/26%26) + strings.Repeat("c", i/676)}
				request.Objects, request.Hooks = append(request.Objects, ref), append(request.Hooks, ref)
			}
			next := holdOn(t, request)
			if next.ByMarks {
				compileHold(t, largest)
				compileHold(t, next)
			}
			largest = next
		}
	}
}
