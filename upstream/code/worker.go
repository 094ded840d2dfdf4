package code

import (
	_ "embed"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Job is the workers' side.
var Job = sandbox.Job{Name: "code", Work: work}

//go:embed prelude.js
var preludeSource string

func work(conn *sandbox.Conn) error {
	prelude := goja.MustCompile("prelude", preludeSource, true)
	var s *script
	return sandbox.Serve(conn, func(m message) step {
		if m.Task != nil {
			s = &script{task: *m.Task, vm: goja.New(), waiting: map[int]settlers{}, unhandled: map[*goja.Promise]bool{}, until: sandbox.CPUTime() + m.Task.Limits.CPUTime}
			s.compute(func() error { return s.start(prelude) })
		} else {
			s.compute(func() error { return s.settle(m.Reply) })
		}
		next := s.step
		if next.Done {
			s = nil
		}
		return next
	})
}

// script is one, in an engine of its own.
type script struct {
	task
	vm      *goja.Runtime
	step    step
	waiting map[int]settlers
	until   time.Duration // of the worker's CPU time
	show    goja.Callable
	log     strings.Builder // of this step
	// unhandled has the promises that have failed with nothing to catch that.
	unhandled map[*goja.Promise]bool

	calls, printed int
	finished       bool
	output         *string
	thrown         string
}

type settlers struct{ resolve, reject goja.Callable }

// compute runs the script until it waits, and makes the step. One that has returned is done when its calls are.
func (s *script) compute(do func() error) {
	s.step = step{}
	stop := sandbox.Watch(s.until)
	err := do()
	if err != nil {
		s.thrown = explain(err)
	} else if len(s.waiting) == 0 && s.thrown == "" {
		s.thrown = s.unfinished()
	}
	stop()
	if s.thrown != "" || len(s.waiting) == 0 {
		s.step = step{Done: true, Output: s.output, Thrown: wire.Clip(s.thrown, 16<<10)}
	}
	s.step.Log = s.log.String()
	s.log.Reset()
}

// unfinished says what is wrong with a script that has no call left to wait for.
func (s *script) unfinished() string {
	if !s.finished {
		return "it waits for a promise that nothing will settle"
	}
	for promise := range s.unhandled {
		reason, err := s.show(goja.Undefined(), promise.Result()) // which runs the script's own code
		if err != nil {
			return explain(err)
		}
		return "nothing has awaited a promise that failed: " + reason.String()
	}
	return ""
}

func (s *script) track(promise *goja.Promise, operation goja.PromiseRejectionOperation) {
	if s.unhandled[promise] = true; operation == goja.PromiseRejectionHandle {
		delete(s.unhandled, promise)
	}
}

func explain(err error) string {
	if stopped, ok := errors.AsType[*goja.InterruptedError](err); ok {
		return fmt.Sprint(stopped.Value())
	} else if _, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		return "its functions call each other too deeply"
	}
	if _, thrown := errors.AsType[*goja.Exception](err); thrown { // whose text the script's own code would make
		return "it has thrown a value that cannot be shown"
	}
	return err.Error()
}

func (s *script) start(prelude *goja.Program) error {
	s.vm.SetParserOptions(parser.WithDisableSourceMaps) // or a comment could have a file read
	s.vm.SetMaxCallStackSize(5000)
	s.vm.SetPromiseRejectionTracker(s.track)
	s.show, _ = goja.AssertFunction(s.vm.Get("String"))
	invoke := func(function goja.Value, args ...goja.Value) (goja.Value, error) {
		if callable, ok := goja.AssertFunction(function); ok {
			return callable(goja.Undefined(), args...)
		}
		return nil, errors.New("the code closes the function that it is the body of")
	}
	runner, err := s.vm.RunProgram(prelude)
	if err == nil {
		runner, err = invoke(runner, s.vm.ToValue(s.call), s.vm.ToValue(s.print), s.vm.ToValue(s.finish))
	}
	if err != nil {
		return err
	}
	parsed, err := goja.Parse("script", "(async function () {"+s.Source+"\n})", parser.WithDisableSourceMaps)
	var program *goja.Program
	var body goja.Value
	if err == nil {
		program, err = goja.CompileAST(parsed, false)
	}
	if err == nil {
		body, err = s.vm.RunProgram(program)
	}
	if err == nil {
		_, err = invoke(runner, body)
	}
	return err
}

// call stops the script at a cap, which it must not be able to catch.
func (s *script) call(tool, arguments string, raw bool, resolve, reject goja.Callable) {
	switch {
	case s.calls == s.Limits.MaxCalls:
		s.vm.Interrupt(fmt.Sprintf("it can make %d calls (maxCalls)", s.calls))
	case len(tool)+len(arguments) > int(s.Limits.MaxBytes):
		s.vm.Interrupt(fmt.Sprintf("the arguments of a call can have %v (maxBytes)", s.Limits.MaxBytes))
	case !strings.HasPrefix(arguments, "{") || !wire.Value(arguments).IsValid():
		panic(s.vm.NewTypeError("the arguments of %s must be one object", tool))
	default:
		s.calls++
		s.waiting[s.calls], s.step.Calls = settlers{resolve, reject}, append(s.step.Calls, call{s.calls, tool, []byte(arguments), raw})
	}
}

func (s *script) hasRoom(text string) bool {
	if s.printed += len(text); s.printed > int(s.Limits.MaxBytes) {
		s.vm.Interrupt(fmt.Sprintf("its output can have %v (maxBytes)", s.Limits.MaxBytes))
	}
	return s.printed <= int(s.Limits.MaxBytes)
}

func (s *script) print(line string) {
	if s.hasRoom(line) {
		s.log.WriteString(line)
	}
}

func (s *script) finish(output goja.Value, thrown string) {
	if s.finished, s.thrown = true, thrown; !goja.IsUndefined(output) && s.hasRoom(output.String()) {
		s.output = new(output.String())
	}
}

func (s *script) settle(r reply) (err error) {
	promise, value := s.waiting[r.ID], s.vm.ToValue(r.Text)
	if delete(s.waiting, r.ID); r.Failed {
		_, err = promise.reject(goja.Undefined(), value)
		return err
	} else if r.IsJSON {
		value = s.decode(jsontext.NewDecoder(strings.NewReader(r.Text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)))
	}
	_, err = promise.resolve(goja.Undefined(), value)
	return err
}

// decode is JSON.parse, but for keeping a large integer exact. The text is valid.
func (s *script) decode(dec *jsontext.Decoder) goja.Value {
	token, _ := dec.ReadToken()
	switch token.Kind() {
	case '{':
		object := s.vm.NewObject()
		for dec.PeekKind() == '"' {
			key, _ := dec.ReadToken()
			name := key.String()
			_ = object.DefineDataProperty(name, s.decode(dec), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE) // a new object takes any
		}
		_, _ = dec.ReadToken()
		return object
	case '[':
		var items []any
		for kind := dec.PeekKind(); kind != ']' && kind != 0; kind = dec.PeekKind() {
			items = append(items, s.decode(dec))
		}
		_, _ = dec.ReadToken()
		return s.vm.NewArray(items...)
	case '"':
		return s.vm.ToValue(token.String())
	case 't', 'f':
		return s.vm.ToValue(token.Bool())
	case '0':
		digits := token.String()
		if wire.IsLargeInteger(digits) {
			exact, _ := new(big.Int).SetString(digits, 10)
			return s.vm.ToValue(exact)
		}
		n, _ := strconv.ParseFloat(digits, 64) // which gives an infinity, as JavaScript does
		return s.vm.ToValue(n)
	}
	return goja.Null()
}
