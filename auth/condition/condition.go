// Package condition compiles and evaluates the CEL expressions in rules.
package condition

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// costLimit bounds the steps of an expression that loops.
const costLimit = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("args", object), cel.Variable("claims", object), cel.Variable("annotations", object),
		cel.Variable("groups", cel.ListType(cel.StringType)), cel.Variable("server", cel.StringType), cel.Variable("name", cel.StringType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	)
})

var annotationNames = []string{"title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"}

// Condition is a compiled expression. It is safe for concurrent use.
type Condition struct {
	// Personal is set if it can come out differently for two users with the same roles.
	Personal bool
	// Annotated is set if it reads a tool's annotations.
	Annotated bool

	text      string
	readsArgs bool
	program   cel.Program
}

// Compile checks an expression, which must give true or false.
func Compile(text string) (*Condition, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(first.Message, " (in container '')")
		if strings.HasPrefix(message, "undeclared reference") {
			message += ": the variables are args, claims, groups, annotations, server and name"
		}
		return nil, fmt.Errorf("at character %d: %s", first.Location.Column()+1, message)
	}
	if kind := tree.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("must give true or false, and gives a %s", kind)
	}
	c, options := &Condition{text: text}, []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	ast.PreOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch name := e.AsIdent(); {
		case name == "claims", name == "groups":
			c.Personal = true
		case name == "args":
			c.readsArgs = true
		case name == "annotations":
			c.Annotated = true
		case e.Kind() == ast.ComprehensionKind:
			options = append(options, cel.CostLimit(costLimit)) // counting would slow the others for nothing
		case e.Kind() == ast.SelectKind && e.AsSelect().Operand().AsIdent() == "annotations" && !slices.Contains(annotationNames, e.AsSelect().FieldName()):
			err = fmt.Errorf(`MCP has no annotation %s, only %s: write annotations["NAME"] for a server's own`, e.AsSelect().FieldName(), strings.Join(annotationNames, ", "))
		}
	}))
	if err == nil {
		c.program, err = env.Program(tree, options...)
	}
	return c, err
}

// Input is what a condition is about.
type Input struct {
	Server, Name string
	Annotations  wire.Object
	Caller       *wire.Caller
	// Args is nil if the arguments are not known, as in a list.
	Args wire.Value
	// Recorded says that Args and the caller's claims are stored copies, whose masked values are not known.
	Recorded bool
}

// ErrUnknown says that the answer depends on what the input does not have.
var ErrUnknown = errors.New("it depends on arguments or claims that are not known")

// Holds evaluates the condition. Its errors quote no argument.
func (c *Condition) Holds(in *Input) (bool, error) {
	e := evaluations.Get().(*evaluation)
	defer func() {
		*e = evaluation{}
		evaluations.Put(e)
	}()
	e.Input = *in
	e.args, e.claims = object{of: e, text: in.Args}, object{of: e, members: in.Caller.Claims}
	out, _, err := c.program.Eval(e)
	holds, isBool := out.(types.Bool)
	switch {
	// What fails without the arguments might not with them. So what a call is allowed, a list shows.
	case e.masked || types.IsUnknown(out) || !isBool && in.Args == nil && c.readsArgs:
		return false, ErrUnknown
	case err != nil:
		return false, c.withoutValues(err)
	case !isBool:
		return false, errors.New("it gave neither true nor false")
	}
	return bool(holds), nil
}

// withoutValues keeps only the errors that are known to repeat no value, which may be a secret.
func (c *Condition) withoutValues(err error) error {
	if key, missing := strings.CutPrefix(err.Error(), "no such key: "); missing && strings.Contains(c.text, key) {
		return err
	}
	if strings.HasPrefix(err.Error(), "no such overload") {
		return errors.New("a value is of the wrong type for its use, such as a text where a number is compared")
	}
	for _, harmless := range []string{"operation cancelled", unreadable} {
		if text := strings.TrimPrefix(err.Error(), "internal error: "); strings.HasPrefix(text, harmless) { // as a panic is reported
			return errors.New(redact.Clip(text, 200))
		}
	}
	return errors.New("a value does not fit its use")
}

// evaluation is the [cel.Activation] of one run.
type evaluation struct {
	Input
	args, claims object
	spent        int  // the bytes that were scanned
	masked       bool // a masked value was read
}

var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

func (*evaluation) Parent() cel.Activation { return nil }

func (e *evaluation) ResolveName(name string) (any, bool) {
	switch name {
	case "args":
		if e.Args == nil {
			return unknown, true
		}
		return &e.args, true
	case "claims":
		return &e.claims, true
	case "annotations":
		return &object{of: e, members: withDefaults(e.Annotations)}, true
	case "groups":
		return e.Caller.Groups, true
	case "server":
		return types.String(e.Server), true
	case "name":
		return types.String(e.Name), true
	}
	return nil, false
}

var unknown = types.NewUnknown(0, nil)

// withDefaults adds the hints that a tool leaves out.
// https://modelcontextprotocol.io/specification/2026-07-28/schema#toolannotations
func withDefaults(annotations wire.Object) wire.Object {
	readOnly := annotations.True("readOnlyHint")
	for _, hint := range [...]struct {
		name  string
		value bool
	}{{"readOnlyHint", false}, {"destructiveHint", !readOnly}, {"idempotentHint", readOnly}, {"openWorldHint", true}} {
		if !annotations.Has(hint.name) {
			annotations = annotations.With(hint.name, strconv.AppendBool(nil, hint.value))
		}
	}
	return annotations
}
