package memcluster

import (
	"cmp"
	"context"
	"sync"

	celgo "cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types/ref"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

// expression is CEL source, with the type that it must have.
type expression struct {
	name, source string
	returns      *celgo.Type
}

func (e expression) GetName() string            { return e.name }
func (e expression) GetExpression() string      { return e.source }
func (e expression) ReturnTypes() []*celgo.Type { return []*celgo.Type{e.returns} }

// compiler is kube-apiserver's compiler for one set of variables, with all that it has compiled.
type compiler struct {
	*plugincel.CompositedCompiler
	compiled map[expression]program
}

// compilers is shared by all clusters, since compiling takes far longer than evaluating.
var compilers = struct {
	sync.Mutex
	byVariables map[string]*compiler
}{byVariables: map[string]*compiler{}}

var baseEnvironment = sync.OnceValue(func() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
})

// program is one compiled expression.
type program struct {
	source string
	plugincel.ConditionEvaluator
}

func compile(variables []registrationv1.Variable, source string, returns *celgo.Type) program {
	compilers.Lock()
	defer compilers.Unlock()
	declared, mode := plugincel.OptionalVariableDeclarations{}, environment.NewExpressions
	key := string(mustEncode(variables))
	c := compilers.byVariables[key]
	if c == nil {
		composited, err := plugincel.NewCompositedCompiler(baseEnvironment())
		utilruntime.Must(err)
		for _, variable := range variables {
			composited.CompileAndStoreVariable(expression{name: variable.Name, source: variable.Expression, returns: celgo.AnyType}, declared, mode)
		}
		c = &compiler{CompositedCompiler: composited, compiled: map[expression]program{}}
		compilers.byVariables[key] = c
	}
	e := expression{source: source, returns: returns}
	if _, found := c.compiled[e]; !found {
		c.compiled[e] = program{source: source, ConditionEvaluator: c.CompileCondition([]plugincel.ExpressionAccessor{e}, declared, mode)}
	}
	return c.compiled[e]
}

// evaluate takes the expression's cost out of a budget.
func (p program) evaluate(r *review, budget *int64) (ref.Val, error) {
	results, remaining, err := p.ForInput(context.Background(), r.VersionedAttributes, r.request,
		plugincel.OptionalVariableBindings{}, plugincel.CreateNamespaceObject(r.namespace), *budget)
	if err != nil {
		return nil, err
	}
	*budget = remaining
	return results[0].EvalResult, results[0].Error
}

type programs []program

func compileConditions(variables []registrationv1.Variable, conditions []registrationv1.MatchCondition) programs {
	var compiled programs
	for _, condition := range conditions {
		compiled = append(compiled, compile(variables, condition.Expression, celgo.BoolType))
	}
	return compiled
}

// compilePolicy returns all expressions of a policy that can refuse a request.
func compilePolicy(policy *registrationv1.ValidatingAdmissionPolicy) programs {
	compiled := compileConditions(policy.Spec.Variables, policy.Spec.MatchConditions)
	for _, validation := range policy.Spec.Validations {
		compiled = append(compiled, compile(policy.Spec.Variables, validation.Expression, celgo.BoolType))
		if validation.MessageExpression != "" {
			compiled = append(compiled, compile(policy.Spec.Variables, validation.MessageExpression, celgo.StringType))
		}
	}
	return compiled
}

func (all programs) problems() field.ErrorList {
	var problems field.ErrorList
	for _, p := range all {
		for _, err := range p.CompilationErrors() {
			problems = append(problems, field.Invalid(field.NewPath("expression"), p.source, err.Error()))
		}
	}
	return problems
}

// allHold evaluates match conditions. One that is false outweighs another's error.
func (all programs) allHold(r *review) (bool, error) {
	budget := int64(celconfig.RuntimeCELCostBudgetMatchConditions)
	var failure error
	for _, p := range all {
		value, err := p.evaluate(r, &budget)
		if err == nil && value.Value() == false {
			return false, nil
		}
		failure = cmp.Or(failure, err)
	}
	return failure == nil, failure
}
