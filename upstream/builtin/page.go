package builtin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"

	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
)

// IsHTML reports whether a media type is that of a web page.
func IsHTML(mediaType string) bool {
	return mediaType == "text/html" || mediaType == "application/xhtml+xml"
}

// Pages makes Markdown of web pages. It does so in workers, since a few bytes of HTML can stand for any amount of work.
type Pages struct{ sandbox.Pool }

// NewPages starts no worker yet.
func NewPages() *Pages { return &Pages{sandbox.Pool{Job: PageJob, Memory: 256 << 20}} }

// PageJob is the workers' side.
var PageJob = sandbox.Job{Name: "page", Work: workPages}

const pageTime = 10 * time.Second

type pageTask struct {
	HTML    []byte
	Address string
}

type pageAnswer struct {
	Markdown []byte
	Failure  string
}

// Markdown returns what a person would read of a page in UTF-8. Its links are made absolute.
func (p *Pages) Markdown(ctx context.Context, page []byte, address *url.URL) ([]byte, error) {
	var answer pageAnswer
	err := p.Run(ctx, func(conn *sandbox.Conn) error { return conn.Ask(pageTask{page, Shown(address)}, &answer) })
	if answer.Failure != "" {
		err = errors.New(answer.Failure)
	}
	if err != nil {
		return nil, fmt.Errorf("the page cannot be made into text: %w", err)
	}
	return answer.Markdown, nil
}

func workPages(conn *sandbox.Conn) error {
	return sandbox.Serve(conn, func(t pageTask) pageAnswer {
		defer sandbox.Watch(sandbox.CPUTime() + pageTime)()
		markdown, err := convert(t)
		if err != nil {
			return pageAnswer{Failure: err.Error()}
		} else if len(markdown) > 4*len(t.HTML)+1<<20 {
			return pageAnswer{Failure: "it would be many times as long"}
		}
		return pageAnswer{Markdown: markdown}
	})
}

var unseenStyle = regexp.MustCompile(`(?i)display\s*:\s*none|visibility\s*:\s*hidden`)

func isUnseen(n *html.Node) bool {
	_, hidden := dom.GetAttribute(n, "hidden")
	name := dom.NodeName(n)
	return name != "html" && name != "body" && // which a script shows once it has run
		(hidden || unseenStyle.MatchString(dom.GetAttributeOr(n, "style", "")) || slices.Contains([]string{"nav", "svg", "template", "select", "button"}, name))
}

func convert(t pageTask) ([]byte, error) {
	root, err := html.Parse(bytes.NewReader(t.HTML))
	address, addressErr := url.Parse(t.Address)
	if err = cmp.Or(err, addressErr); err != nil {
		return nil, err
	}
	title := ""
	for _, n := range dom.AllNodes(root) {
		for i, a := range n.Attr {
			if a.Key != "href" && a.Key != "src" {
				continue
			}
			to, err := address.Parse(a.Val)
			if n.Attr[i].Val = ""; err == nil && n.Data == "base" {
				address = to
			} else if err == nil && to.Scheme != "data" && to.Scheme != "javascript" {
				n.Attr[i].Val = to.String()
			}
		}
		if dom.NodeName(n) == "title" && n.Namespace == "" && title == "" {
			title = Line(dom.CollectText(n), 300)
		} else if isUnseen(n) {
			dom.RemoveNode(n)
		}
	}
	tables := table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve), table.WithHeaderPromotion(true))
	markdown, err := converter.NewConverter(converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), tables)).ConvertNode(root)
	if title != "" && !bytes.HasPrefix(markdown, []byte("# ")) {
		markdown = append([]byte("# "+title+"\n\n"), markdown...)
	}
	return markdown, err
}
