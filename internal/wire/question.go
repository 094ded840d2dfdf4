package wire

import (
	"fmt"
	"maps"
	"slices"
)

// Question is a request from a server to a client: elicitation, sampling or roots.
type Question struct {
	Method string
	Params Object
	// Guessed says that it may as well belong to another of the user's calls.
	Guessed bool `cbor:",omitzero"`
}

// IsURL reports whether the question sends the user to a web page.
func (q Question) IsURL() bool { return q.Method == Elicit && q.Params.Text("mode") == "url" }

// Questions is one round of questions, under keys that the asker chose.
type Questions map[string]Question

// ParseQuestions reads the inputRequests of a result.
func ParseQuestions(v Value) (Questions, error) {
	if v.Kind() == 'n' {
		return nil, nil
	}
	requests, err := ParseObject(v)
	questions := make(Questions, len(requests))
	for _, m := range requests {
		request, _ := ParseObject(m.Value)
		if request.Text("method") == "" {
			return nil, fmt.Errorf("the input request %.100q has no method", m.Name)
		}
		questions[m.Name] = Question{Method: request.Text("method"), Params: request.Child("params")}
	}
	return questions, err
}

// Keys returns the keys in order.
func (qs Questions) Keys() []string { return slices.Sorted(maps.Keys(qs)) }

// Value returns the questions as inputRequests.
func (qs Questions) Value() Value {
	var requests Object
	for _, key := range qs.Keys() {
		q := qs[key]
		params := q.Params.Without("elicitationId") // of the legacy generation alone
		requests = append(requests, Member{key, Object{Text("method", q.Method), {"params", params.Value()}}.Value()})
	}
	return requests.Value()
}

// Answers holds the client's results under the keys of their questions.
type Answers map[string]Value

// Value returns the answers as inputResponses.
func (a Answers) Value() Value {
	var responses Object
	for _, key := range slices.Sorted(maps.Keys(a)) {
		responses = append(responses, Member{key, a[key]})
	}
	return responses.Value()
}

// Capabilities is a client's capabilities object.
type Capabilities struct{ Object }

// CanAsk reports whether the client answers any kind of question.
func (c Capabilities) CanAsk() bool {
	return c.Has("elicitation") || c.Has("sampling") || c.Has("roots")
}

// CanAnswer reports whether the client has declared what q needs.
func (c Capabilities) CanAnswer(q Question) bool { return c.missing(q) == nil }

// Check returns the refusal of the first question that the client has not declared
// that it can answer.
func (c Capabilities) Check(questions Questions) *Error {
	for _, q := range questions {
		if missing := c.missing(q); missing != nil {
			return Errorf(CodeMissingCapability, "the client cannot answer %.100s: it has not declared the capability %s", q.Method, missing).
				WithData(Object{{"requiredCapabilities", missing}})
		}
	}
	return nil
}

func (c Capabilities) missing(q Question) Value {
	switch q.Method {
	case ListRoots:
		if !c.Has("roots") {
			return Value(`{"roots":{}}`)
		}
	case Sample:
		if !c.Has("sampling") {
			return Value(`{"sampling":{}}`)
		}
		if q.Params.Has("tools") && !c.Child("sampling").Has("tools") {
			return Value(`{"sampling":{"tools":{}}}`)
		}
	case Elicit:
		modes := c.Child("elicitation")
		if q.IsURL() {
			if !modes.Has("url") {
				return Value(`{"elicitation":{"url":{}}}`)
			}
		} else if !c.Has("elicitation") || modes.Has("url") && !modes.Has("form") {
			// An empty object declares forms alone.
			return Value(`{"elicitation":{}}`)
		}
	default:
		return Value(`{}`)
	}
	return nil
}
