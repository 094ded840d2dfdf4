package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Usage is who has called which tools. Each list has the most used first.
type Usage struct {
	Users []*UserUse `json:"users"`
	Tools []*ToolUse `json:"tools"`
}

// Use counts calls. One that had several rounds counts once.
type Use struct {
	Calls   int64     `json:"calls"`
	Failed  int64     `json:"failed"`
	Refused int64     `json:"refused"`
	Last    time.Time `json:"last,omitzero"`

	number int32 // among the users, or among the tools
}

// UserUse is one user's calls.
type UserUse struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	Email   string `json:"email"`
	Use
	Tools int `json:"tools"`
}

// Tool is one by its server's key and its own name. The zero Tool stands for all names that led to no server.
type Tool struct {
	Server string `json:"server"`
	Name   string `json:"name"`
}

// ToolUse is the calls of one tool.
type ToolUse struct {
	Tool
	Use
	Users int `json:"users"`
}

func (u *Use) add(r *Record) {
	switch u.Calls, u.Last = u.Calls+1, r.Time; {
	case refused(r.Outcome):
		u.Refused++
	case slices.Contains(outcomeGroups["failed"], r.Outcome):
		u.Failed++
	}
}

// Usage counts the calls of tools that f selects. Those of offered that nobody has called are there too.
func (s *Store) Usage(ctx context.Context, f Filter, offered []Tool) (usage Usage, _ error) {
	users, tools, pairs := map[wire.Owner]*UserUse{}, map[Tool]*ToolUse{}, map[[2]int32]struct{}{}
	toolUse := func(t Tool) *ToolUse {
		if tools[t] == nil {
			tools[t] = &ToolUse{Tool: t, number: int32(len(tools))}
		}
		return tools[t]
	}
	for _, t := range offered {
		if t == (Tool{cmp.Or(f.Equal[FieldServer], t.Server), cmp.Or(f.Equal[FieldName], t.Name)}) {
			toolUse(t)
		}
	}
	equal := map[Field]string{}
	maps.Copy(equal, f.Equal)
	f.Equal, f.NewestFirst, equal[FieldMethod] = equal, false, wire.CallTool
	for r, err := range s.Records(ctx, f) {
		switch {
		case err != nil:
			return usage, err
		case r.Subject == "" || r.Outcome == wire.OutcomeInputRequired:
			continue
		case r.Server == "":
			r.Name = ""
		}
		who := wire.Owner{Issuer: r.Issuer, Subject: r.Subject}
		if users[who] == nil {
			users[who] = &UserUse{Issuer: r.Issuer, Subject: r.Subject, number: int32(len(users))}
		}
		user, tool := users[who], toolUse(Tool{r.Server, r.Name})
		user.Email = cmp.Or(r.Email, user.Email)
		user.add(r)
		tool.add(r)
		known := len(pairs)
		if pairs[[2]int32{user.number, tool.number}] = struct{}{}; len(pairs) > known {
			user.Tools, tool.Users = user.Tools+1, tool.Users+1
		}
	}
	usage.Users = slices.SortedFunc(maps.Values(users), func(a, b *UserUse) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Issuer, b.Issuer))
	})
	usage.Tools = slices.SortedFunc(maps.Values(tools), func(a, b *ToolUse) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Server, b.Server), cmp.Compare(a.Name, b.Name))
	})
	return usage, nil
}
