package builtin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Safe reports whether an HTTP method only reads.
func Safe(method string) bool {
	return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY"}, method)
}

// IsTransportHeader reports whether a header says how or where a request travels, so that no caller may set it.
func IsTransportHeader(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	return strings.HasPrefix(name, "proxy-") || strings.HasPrefix(name, "x-http-method") || slices.Contains([]string{
		"host", "content-length", "transfer-encoding", "connection", "keep-alive", "upgrade", "te", "trailer", "expect", "accept-encoding", "x-method-override",
	}, name)
}

var guiding = regexp.MustCompile(`^(Location|Link|Retry-After|Content-Range|Operation-Location)$|Cursor|Continuation|Pagination|-Next|^Next|Total-(Count|Pages)`)

// Head returns a response's status, and the headers that a caller needs to go on.
func Head(resp *http.Response, more ...string) string {
	lines := []string{strings.TrimSpace(fmt.Sprintf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))}
	for _, name := range slices.Sorted(maps.Keys(resp.Header)) {
		if slices.Contains(more, name) || guiding.MatchString(name) {
			lines = append(lines, name+": "+wire.Clip(strings.Join(resp.Header[name], ", "), 8<<10))
		}
	}
	return strings.Join(lines, "\n")
}

// ReadBody reads and closes a response's body, up to a limit, and reports whether that is all of it.
func ReadBody(resp *http.Response, limit config.Size) (_ []byte, whole bool, _ error) {
	defer resp.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, min(max(resp.ContentLength, 0), int64(limit), 4<<20)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(resp.Body, int64(limit)+1))
	return body.Bytes()[:min(body.Len(), int(limit))], body.Len() <= int(limit), err
}

// Decode returns a body in UTF-8, and whether it is text at all.
func Decode(header http.Header, body []byte) (text []byte, mediaType string, isText bool) {
	mediaType, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	declared, name := charset.Lookup(parameters["charset"])
	if IsHTML(mediaType) && declared == nil && !utf8.Valid(body) { // a page can say it itself
		declared, name, _ = charset.DetermineEncoding(body, "")
	}
	var decoder transform.Transformer = transform.Nop
	if declared != nil && name != "utf-8" {
		decoder = declared.NewDecoder()
	}
	text, _, _ = transform.Bytes(unicode.BOMOverride(decoder), body) // what cannot be decoded is replaced
	textual := strings.HasPrefix(mediaType, "text/") || strings.HasSuffix(mediaType, "json") || strings.HasSuffix(mediaType, "xml")
	return text, mediaType, textual || utf8.Valid(body) && bytes.IndexByte(body, 0) < 0
}

// Loss returns a remark, to follow a status, if a decoded text has bytes that a result cannot carry.
func Loss(text []byte) string {
	if utf8.Valid(text) {
		return ""
	}
	return "\nSome bytes of the response are not UTF-8, and it names no other charset: each is shown as \uFFFD."
}

// Fetched is a document from a URL.
type Fetched struct {
	Header http.Header
	Body   []byte
	// Version is the same for the same body.
	Version uint64
}

var seed = maphash.MakeSeed()

// Version returns a number that changes with the content.
func Version(content []byte) uint64 { return maphash.Bytes(seed, content) }

// ErrElsewhere is the error for a document that has moved.
var ErrElsewhere = errors.New("it redirects to another origin")

// Fetch gets a document for the gateway itself. Its errors are for the operator, and do not have the URL.
func (e *Env) Fetch(ctx context.Context, address *url.URL, trusted bool, accept string, limit config.Size) (*Fetched, error) {
	resp, err := e.Send(ctx, Request{Method: http.MethodGet, URL: address, Trusted: trusted, Header: http.Header{"Accept": {accept}}})
	if err != nil {
		return nil, err
	}
	body, whole, err := ReadBody(resp.Response, limit)
	switch to, _ := resp.Location(); {
	case resp.StatusCode/100 == 3 && to != nil:
		return nil, fmt.Errorf("%w: if %s is right, give that URL itself", ErrElsewhere, Shown(to))
	case resp.StatusCode != http.StatusOK:
		return nil, outbound.Status(resp.StatusCode)
	case err != nil:
		return nil, err
	case !whole:
		return nil, errors.New("it is larger than " + limit.String())
	}
	return &Fetched{resp.Header, body, Version(body)}, nil
}

// Shown returns a URL without the parts that may be secret.
func Shown(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool { return outbound.Origin(Shown(a)) == outbound.Origin(Shown(b)) }
