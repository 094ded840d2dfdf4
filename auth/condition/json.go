package condition

import (
	"math"
	"reflect"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// A condition fails if it reads a longer list.
	maxElements = 100_000
	// unreadable starts the errors for JSON that a server could read otherwise than the condition does.
	unreadable = "cannot read "
)

// spend counts a value that is about to be taken apart. Each level of nesting reads all that is inside it again.
func (e *evaluation) spend(v wire.Value) {
	const times, least = 16, 16 << 20
	if e.spent += len(v); e.spent > max(times*len(e.Args), least) {
		panic(unreadable + "this much, nested so deeply")
	}
}

// value returns JSON as CEL knows it. Integers stay exact.
func (e *evaluation) value(v wire.Value) ref.Val {
	switch v.Kind() {
	case '{':
		return &object{of: e, text: v}
	case '[':
		e.spend(v)
		elements, err := wire.ParseArrayUpTo(v, maxElements)
		if err != nil {
			return types.NewErr(unreadable+"a list of more than %d values", maxElements)
		}
		values := make([]ref.Val, len(elements))
		for i, element := range elements {
			// Lists compare and search without passing an element's error on.
			if values[i] = e.value(element); types.IsError(values[i]) {
				return values[i]
			}
		}
		return types.NewRefValList(types.DefaultTypeAdapter, values)
	case '"':
		text, ok := wire.Unquote(v)
		if !ok {
			return types.NewErr(unreadable + "a string that is not Unicode")
		}
		e.masked = e.masked || e.Recorded && strings.Contains(text, redact.Mask)
		return types.String(text)
	case '0':
		return number(string(v))
	case 't', 'f':
		return types.Bool(v.Kind() == 't')
	}
	return types.NullValue
}

func number(text string) ref.Val {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(n)
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return types.Uint(n)
	} else if n, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(n) < 1<<53 {
		return types.Double(n)
	}
	return types.NewErr(unreadable + "a number this large exactly")
}

// object is a JSON object as a CEL map. Only the members that are read are decoded.
type object struct {
	of      *evaluation
	text    wire.Value // until it is parsed
	members wire.Object
	values  []ref.Val
	fault   ref.Val
}

func (o *object) parse() ref.Val {
	if o.text != nil {
		var err error
		o.of.spend(o.text)
		if o.members, err = wire.ParseObject(o.text); err != nil {
			o.fault = types.NewErr(unreadable+"an object of more than %d members", wire.MaxMembers)
		}
		o.text = nil
	}
	return o.fault
}

func (o *object) at(i int) ref.Val {
	// Only what takes long to decode is kept for the next time that it is read.
	if value := o.members[i].Value; len(value) < 64 {
		return o.of.value(value)
	} else if o.values == nil {
		o.values = make([]ref.Val, len(o.members))
	}
	if o.values[i] == nil {
		o.values[i] = o.of.value(o.members[i].Value)
	}
	return o.values[i]
}

// Find fails for a key that the object has twice or in another case, since servers differ in which they take.
func (o *object) Find(key ref.Val) (found ref.Val, ok bool) {
	if fault := o.parse(); fault != nil {
		return fault, true
	}
	name, isText := key.(types.String)
	for i, m := range o.members {
		if isText && strings.EqualFold(m.Name, string(name)) {
			if ok || m.Name != string(name) {
				return types.NewErr(unreadable+"%q, since there is also the key %q", string(name), m.Name), true
			}
			found, ok = o.at(i), true
		}
	}
	return found, ok
}

func (o *object) Get(key ref.Val) ref.Val {
	if found, ok := o.Find(key); ok {
		return found
	}
	return types.NewErr("no such key")
}

func (o *object) Contains(key ref.Val) ref.Val {
	found, ok := o.Find(key)
	if types.IsError(found) {
		return found
	}
	return types.Bool(ok)
}

// plain returns the object as a map of the library's own, for what takes it whole.
func (o *object) plain() traits.Mapper {
	if fault := o.parse(); fault != nil {
		panic(fault) // which ends the evaluation with an error; an iterator has no other way to
	}
	entries := make(map[ref.Val]ref.Val, len(o.members))
	for i, m := range o.members {
		// Maps that are compared would take an error for equal.
		value := o.at(i)
		if entries[types.String(m.Name)] = value; types.IsError(value) {
			panic(value)
		}
	}
	if len(entries) < len(o.members) {
		panic(unreadable + "an object that has a key twice")
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, entries)
}

func (o *object) Size() ref.Val                                { return o.plain().Size() }
func (o *object) Iterator() traits.Iterator                    { return o.plain().Iterator() }
func (o *object) Equal(other ref.Val) ref.Val                  { return o.plain().Equal(other) }
func (o *object) ConvertToType(to ref.Type) ref.Val            { return o.plain().ConvertToType(to) }
func (o *object) ConvertToNative(to reflect.Type) (any, error) { return o.plain().ConvertToNative(to) }
func (o *object) Value() any                                   { return o.plain().Value() }
func (*object) Type() ref.Type                                 { return types.MapType }
