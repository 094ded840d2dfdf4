package wire

// Capabilities is a client's capabilities object.
type Capabilities struct{ Object }

// CanAsk reports whether the client answers any kind of question.
func (c Capabilities) CanAsk() bool {
	return c.Has("elicitation") || c.Has("sampling") || c.Has("roots")
}

// Missing returns the capabilities that a client needs for q and has not
// declared, or nil if it can answer.
func (c Capabilities) Missing(q Question) Value {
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
		if q.Params.Text("mode") == "url" {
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
