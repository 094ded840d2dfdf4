package audit

import (
	"encoding/json/v2"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// appendTo appends the content as JSON. Two of these are written for every call, so
// calls and ends do without reflection. A test holds the result to the struct tags.
func (c *content) appendTo(b []byte) ([]byte, error) {
	if c.Call == nil && c.End == nil {
		rare, err := json.Marshal(c, entryOptions)
		return append(b, rare...), err
	}
	o := members(append(b, '{'))
	if c.Call != nil {
		o = c.Call.appendMembers(append(o.name("call"), '{')).close()
	}
	if o = o.integer("of", c.Of); c.End != nil {
		o = c.End.appendMembers(append(o.name("end"), '{')).close()
	}
	return o.close(), nil
}

func (c *Call) appendMembers(o members) members {
	if !c.Time.IsZero() {
		o = append(c.Time.AppendFormat(append(o.name("time"), '"'), time.RFC3339Nano), '"')
	}
	o = o.text("callId", c.CallID).text("subject", c.Subject).text("issuer", c.Issuer).text("email", c.Email)
	if c.Roles != nil {
		o = wire.AppendStrings(o.name("roles"), c.Roles)
	}
	return o.text("credentialId", c.CredentialID).text("client", c.Client).text("protocol", c.Protocol).text("address", c.Address).
		text("session", c.Session).text("profile", c.Profile).text("method", c.Method).text("server", c.Server).text("name", c.Name).
		raw("arguments", c.Arguments).flag("argumentsCut", c.ArgumentsCut).text("traceId", c.TraceID).text("replica", c.Replica).
		flag("routine", c.Routine).text("rule", c.Rule)
}

func (e *End) appendMembers(o members) members {
	if o = o.text("outcome", string(e.Outcome)).text("reason", e.Reason); e.DurationMs != 0 {
		o = strconv.AppendFloat(o.name("durationMs"), e.DurationMs, 'f', -1, 64)
	}
	return o.integer("errorCode", int64(e.ErrorCode)).flag("relayed", e.Relayed).integer("resultBytes", int64(e.ResultBytes)).text("resultDigest", e.ResultDigest).
		raw("result", e.Result).flag("resultCut", e.ResultCut).integer("count", int64(e.Count))
}

// members is JSON that ends inside an object. Its methods leave zero values out.
type members []byte

func (o members) name(name string) members {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), '"', ':')
}

func (o members) close() members { return append(o, '}') }

func (o members) text(name, value string) members {
	if value == "" {
		return o
	}
	return wire.AppendQuote(o.name(name), value)
}

// raw takes compact, valid JSON, as redaction makes it.
func (o members) raw(name string, value wire.Value) members {
	if len(value) == 0 {
		return o
	}
	return append(o.name(name), value...)
}

func (o members) integer(name string, value int64) members {
	if value == 0 {
		return o
	}
	return strconv.AppendInt(o.name(name), value, 10)
}

func (o members) flag(name string, value bool) members {
	if !value {
		return o
	}
	return append(o.name(name), "true"...)
}
