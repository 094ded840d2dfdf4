package transport

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	allowedToolsParameter = "allowed_tools"
	maxAllowedTools       = 1000
	maxAllowedName        = 256
)

var withoutMarks = strings.NewReplacer("_", "", "-", "", "[]", "")

// allowedToolsQuery returns the part of a URL that narrows to these tools.
func allowedToolsQuery(names []string) string {
	return allowedToolsParameter + "=" + strings.ReplaceAll(url.QueryEscape(strings.Join(names, ",")), "%2C", ",")
}

// narrow takes in the profile and the tools that the request's URL names.
func (in *inbound) narrow() *refusal {
	if name := in.req.Profile; name != "" && in.site.Profiles[name] == nil {
		return refuse(http.StatusNotFound, wire.CodeInvalidRequest, "there is no profile %q", name)
	} else if in.r.URL.RawQuery == "" {
		return nil
	}
	query, err := url.ParseQuery(in.r.URL.RawQuery)
	if err != nil { // what cannot be read may have been meant to narrow
		return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "the URL's query cannot be read: part the names in %s with commas", allowedToolsParameter)
	}
	if in.query = query; in.path != "" && query.Has("profile") {
		return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "here a profile is a part of the path, as in %s/NAME, and not a parameter", in.path)
	}
	for key := range query {
		if key != allowedToolsParameter && strings.EqualFold(withoutMarks.Replace(key), "allowedtools") {
			return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "the URL has %q: did you mean %s?", key, allowedToolsParameter)
		}
	}
	if !query.Has(allowedToolsParameter) {
		return nil
	}
	names := []string{}
	for name := range strings.SplitSeq(strings.Join(query[allowedToolsParameter], ","), ",") {
		if name = strings.TrimSpace(name); len(name) > maxAllowedName || len(names) == maxAllowedTools && name != "" {
			return badRequest(wire.Limited("%s can have %d names of up to %d bytes", allowedToolsParameter, maxAllowedTools, maxAllowedName))
		} else if name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	in.req.AllowedTools = slices.Compact(names)
	return nil
}
