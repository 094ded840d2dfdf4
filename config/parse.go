package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

const maxFileSize Size = 16 << 20

// ReadFile is [ReadText] for a file. Its errors do not have the path.
func ReadFile(path string, limit Size) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	return ReadText(file, limit)
}

// ReadText is [Text] for a file of up to limit bytes.
func ReadText(file io.Reader, limit Size) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return nil, withoutPath(err)
	} else if len(data) > int(limit) {
		return nil, fmt.Errorf("the file is larger than %v", limit)
	}
	return Text(data)
}

// Text returns a file's content in UTF-8, without its byte-order mark.
func Text(data []byte) ([]byte, error) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // neither it nor Nop can fail
	if !utf8.Valid(text) {
		valid, _, _ := transform.Bytes(encoding.UTF8Validator, text)
		return nil, fmt.Errorf("line %d is not UTF-8: save the file in that encoding", bytes.Count(valid, []byte("\n"))+1)
	}
	return text, nil
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// ErrEmpty is the error for a file with nothing but space and comments.
var ErrEmpty = errors.New("the file is empty")

func parseYAML(text []byte) (*yaml.Node, error) {
	var document, extra yaml.Node
	dec := yaml.NewDecoder(bytes.NewReader(text))
	if err := dec.Decode(&document); errors.Is(err, io.EOF) {
		return nil, ErrEmpty
	} else if err != nil {
		return nil, syntaxError("YAML", err, text)
	}
	for {
		switch err := dec.Decode(&extra); {
		case errors.Is(err, io.EOF):
			return document.Content[0], nil
		case err != nil:
			return nil, syntaxError("YAML", err, text)
		case extra.Content[0].Tag != "!!null":
			return nil, fmt.Errorf("line %d: a second YAML document starts here, and the file can have only one", extra.Line)
		}
	}
}

// parseJSON reads JSON with comments into the tree that YAML gives.
func parseJSON(text []byte) (*yaml.Node, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, ErrEmpty
	}
	root, err := hujson.Parse(append(text, '\n')) // a last line that is a comment needs its end
	if err != nil {
		return nil, syntaxError("JSON", err, text)
	}
	var breaks []int
	for i, c := range text {
		if c == '\n' {
			breaks = append(breaks, i)
		}
	}
	var convert func(hujson.Value) *yaml.Node
	convert = func(v hujson.Value) *yaml.Node {
		node := &yaml.Node{Line: sort.SearchInts(breaks, v.StartOffset) + 1}
		switch v := v.Value.(type) {
		case *hujson.Object:
			node.Kind = yaml.MappingNode
			for _, m := range v.Members {
				node.Content = append(node.Content, convert(m.Name), convert(m.Value))
			}
		case *hujson.Array:
			node.Kind = yaml.SequenceNode
			for _, element := range v.Elements {
				node.Content = append(node.Content, convert(element))
			}
		case hujson.Literal:
			node.Kind, node.Tag, node.Value = yaml.ScalarNode, "!!str", v.String()
			if v.Kind() == 'n' {
				node.Tag = "!!null"
			}
		}
		return node
	}
	return convert(root), nil
}

// slips are what copying and pasting does to a file, which parsers report badly.
var slips = []struct {
	formats string
	pattern *regexp.Regexp
	advice  string
}{
	{"YAML JSON", regexp.MustCompile("(?m)^```"), "is a Markdown code fence: remove it"},
	{"YAML JSON", regexp.MustCompile("(?m)(^|[:,-]) *\u00a0"), "has a no-break space (U+00A0): type a plain space"},
	{"YAML", regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab: use spaces"},
	{"YAML", regexp.MustCompile(`(?m)^[^#\n]*[\[{,] *([\w-]+: +)?[\w/.-]*\$\{`), `has ${...} inside brackets: put it in quotes, as in ["${NAME}"]`},
	{"YAML", regexp.MustCompile(`(?m)^[^#\n]*([\[,:-] +|\[)[@*%]`), "has a value that starts with @, * or %: put it in quotes"},
	{"JSON", regexp.MustCompile(`//[^\n]*\r[^\n]`), "ends with a carriage return alone: save the file with LF or CRLF line ends"},
}

// slipIn names the first slip in a file, if there is one.
func slipIn(format string, text []byte) string {
	for _, slip := range slips {
		if found := slip.pattern.FindIndex(text); found != nil && strings.Contains(slip.formats, format) {
			return "line " + strconv.Itoa(bytes.Count(text[:found[0]], []byte("\n"))+1) + " " + slip.advice
		}
	}
	return ""
}

// quotedLiteral matches where the JSON parser quotes the file, which may hold a secret.
var quotedLiteral = regexp.MustCompile(`(?s)invalid literal: ".*`)

func syntaxError(format string, err error, text []byte) error {
	message := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "hujson: ")
	message = quotedLiteral.ReplaceAllString(message, `a string holds a control character, or a backslash that is not written as \\`)
	if slip := slipIn(format, text); slip != "" {
		message += "; " + slip
	} else if strings.Contains(message, "did not find expected") {
		message += "; the fault is in the block that starts there, most often in a line's indentation"
	}
	return fmt.Errorf("not valid %s: %s", format, message)
}
