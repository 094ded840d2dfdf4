package builtin

import (
	"bytes"
	"context"
	"net/url"
	"slices"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
)

// IsHTML reports whether a media type is that of a web page.
func IsHTML(mediaType string) bool {
	return mediaType == "text/html" || mediaType == "application/xhtml+xml"
}

// Markdown returns what a person would read of a web page. Its links are made absolute.
func Markdown(ctx context.Context, page []byte, contentType string, address *url.URL) ([]byte, error) {
	text, err := charset.NewReader(bytes.NewReader(page), contentType)
	if err != nil { // it is empty
		return nil, nil //nolint:nilerr // and so is its text
	}
	root, err := html.Parse(text)
	if err != nil {
		return nil, err
	}
	title := ""
	for _, n := range dom.AllNodes(root) {
		_, hidden := dom.GetAttribute(n, "hidden")
		switch name := dom.NodeName(n); {
		case name == "title" && title == "":
			title = Line(dom.CollectText(n), 300)
		case hidden, slices.Contains([]string{"nav", "svg", "template", "select", "button"}, name):
			dom.RemoveNode(n)
		}
		for i, a := range n.Attr {
			if a.Key == "href" || a.Key == "src" {
				if to, err := address.Parse(a.Val); err == nil && to.Scheme != "data" && to.Scheme != "javascript" {
					n.Attr[i].Val = to.String()
				} else {
					n.Attr[i].Val = ""
				}
			}
		}
	}
	tables := table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve), table.WithHeaderPromotion(true))
	convert := converter.NewConverter(converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), tables))
	markdown, err := convert.ConvertNode(root, converter.WithContext(ctx))
	if title != "" && !bytes.HasPrefix(markdown, []byte("# ")) {
		markdown = append([]byte("# "+title+"\n\n"), markdown...)
	}
	return markdown, err
}
