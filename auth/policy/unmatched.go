package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Unmatched names each pattern that matches none of the servers, or nothing that
// they offer. Servers that are not in offers are taken to offer anything.
func (p *Policy) Unmatched(servers []string, offers map[string][]Target) (found []string) {
	for _, s := range p.selectors {
		found = append(found, s.unmatched(servers, offers)...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.profiles)) {
		overrides := p.profiles[name].Overrides
		for _, server := range slices.Sorted(maps.Keys(overrides)) {
			s := &selector{place: "profiles." + name + ".overrides", servers: newPatterns([]string{server})}
			s.Servers, s.Tools = []string{server}, slices.Sorted(maps.Keys(overrides[server]))
			found = append(found, s.unmatched(servers, offers)...)
		}
	}
	return found
}

func (s *selector) unmatched(servers []string, offers map[string][]Target) (found []string) {
	for _, text := range s.Servers {
		if !slices.ContainsFunc(servers, newPattern(text).match) {
			found = append(found, fmt.Sprintf("%s: %q matches no server", s.place, text))
		}
	}
	var targets []Target
	for _, server := range servers {
		if offered, known := offers[server]; s.servers.match(server) {
			if !known {
				return found
			}
			targets = append(targets, offered...)
		}
	}
	if !slices.ContainsFunc(servers, s.servers.match) {
		return found
	}
	check := func(noun string, texts []string, kinds ...wire.Kind) {
		for _, text := range texts {
			p := newPattern(text)
			if !slices.ContainsFunc(targets, func(t Target) bool { return slices.Contains(kinds, t.Kind) && p.reaches(t) }) {
				found = append(found, fmt.Sprintf("%s: %q matches no %s of its servers", s.place, text, noun))
			}
		}
	}
	check("tool", s.Tools, wire.Tool)
	check("prompt", s.Prompts, wire.Prompt)
	check("resource", s.Resources, wire.Resource, wire.Template)
	check("tool, prompt or resource", s.Except, wire.Tool, wire.Prompt, wire.Resource, wire.Template)
	return found
}
