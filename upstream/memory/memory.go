// Package memory keeps the notes of each user or session in the gateway's database.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

const resourceURI = "session://memory"

type server struct {
	*builtin.Env
	*builtin.Tools
}

// New returns the server.
func New(env *builtin.Env) builtin.Server {
	s, lasting := &server{Env: env}, "It is private to the user, and lasts across conversations."
	if env.Isolation == config.PerSession {
		lasting = "It is private, and lasts for this session."
	}
	s.Tools = builtin.NewTools(
		builtin.NewTool("save", "Remember something: save a note under a name, in place of any with that name. "+lasting, builtin.Replaces, s.save),
		builtin.NewTool("read", "Recall the notes that were saved: all, one by its name, or those with some words.", builtin.Reads, s.read),
		builtin.NewTool("delete", "Forget a note.", builtin.Replaces, s.delete),
	)
	return s
}

func (s *server) List(ctx context.Context) (*builtin.Offer, error) {
	if s.Store != nil {
		s.sweep(ctx)
	}
	offer := s.Offer()
	offer.Add(wire.Resource, wire.Text("uri", resourceURI), wire.Text("name", "memory"), wire.Text("description", "All the notes that were saved"), wire.Text("mimeType", "text/markdown"))
	return offer, nil
}

func (s *server) Handle(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	if req.Method != wire.ReadResource || req.Params.Text("uri") != resourceURI {
		return s.Tools.Handle(ctx, req, peer)
	}
	notes, err := s.notes(ctx, s.bookOf(req.Owner()), "")
	if err != nil {
		return wire.Result{}, err
	}
	return builtin.Contents(resourceURI, "text/markdown", render(notes, ""))
}

// render returns the notes that have each of some words.
func render(notes []note, words string) string {
	var parts []string
	wanted := strings.Fields(strings.ToLower(words))
	for _, n := range notes {
		part := "## " + n.name + "\n\n" + n.text
		if lower := strings.ToLower(part); !slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(lower, word) }) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "\n\n")
}

func checkName(name string) error {
	const longest = 200
	if strings.TrimSpace(name) == "" || len(name) > longest || strings.ContainsFunc(name, unicode.IsControl) {
		return builtin.Mistakef("a note's name must be one line of 1 to %d bytes", longest)
	}
	return nil
}

func (s *server) save(ctx context.Context, call builtin.Call, args struct {
	Name string `json:"name" jsonschema:"A few words that say what it is about"`
	Text string `json:"text"`
},
) (wire.Result, error) {
	if err := checkName(args.Name); err != nil {
		return wire.Result{}, err
	}
	return builtin.Text(fmt.Sprintf("Saved %q.", args.Name)), s.put(ctx, s.bookOf(call.Owner()), note{args.Name, args.Text})
}

func (s *server) read(ctx context.Context, call builtin.Call, args struct {
	Name  string `json:"name,omitzero"`
	Query string `json:"query,omitzero" jsonschema:"Words that a note must all have"`
	builtin.Paging
},
) (wire.Result, error) {
	const longest = 1000
	if err := checkName(args.Name); err != nil && args.Name != "" {
		return wire.Result{}, err
	} else if args.Name != "" && args.Query != "" {
		return wire.Result{}, builtin.Mistake("give a name or a query, and not both")
	} else if len(args.Query) > longest {
		return wire.Result{}, builtin.Mistakef("the query can have %d bytes", longest)
	}
	switch notes, err := s.notes(ctx, s.bookOf(call.Owner()), args.Name); {
	case err != nil:
		return wire.Result{}, err
	case args.Name == "":
		return call.Page(args.Paging, []byte(cmp.Or(render(notes, args.Query), "There is no such note.")))
	case notes == nil:
		return wire.Result{}, errNoNote(args.Name)
	default:
		return call.Page(args.Paging, []byte(notes[0].text))
	}
}

func errNoNote(name string) error { return builtin.Mistakef("there is no note %q", name) }

func (s *server) delete(ctx context.Context, call builtin.Call, args struct {
	Name string `json:"name"`
},
) (wire.Result, error) {
	if err := checkName(args.Name); err != nil {
		return wire.Result{}, err
	}
	return builtin.Text(fmt.Sprintf("Deleted %q.", args.Name)), s.remove(ctx, s.bookOf(call.Owner()), args.Name)
}
