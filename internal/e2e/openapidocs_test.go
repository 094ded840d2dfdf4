package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// checkTools holds each tool that a client is shown to JSON Schema 2020-12, and returns how many each namespace has.
func checkTools(t *testing.T, c *client) map[string]int {
	t.Helper()
	counts, validKey := map[string]int{}, regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	for _, tool := range decode[struct {
		Tools []struct {
			Name        string
			InputSchema json.RawMessage
		}
	}](t, c.request("tools/list", "").ok()).Tools {
		namespace, _, _ := strings.Cut(tool.Name, "__")
		counts[namespace]++
		compiler := jsonschema.NewCompiler()
		compiler.DefaultDraft(jsonschema.Draft2020)
		compiler.UseLoader(jsonschema.SchemeURLLoader{})
		_ = compiler.AddResource("tool:///input", must(jsonschema.UnmarshalJSON(bytes.NewReader(tool.InputSchema))))
		if _, err := compiler.Compile("tool:///input"); err != nil {
			t.Errorf("%s: %v", tool.Name, err)
		}
		for key := range decode[struct{ Properties map[string]json.RawMessage }](t, tool.InputSchema).Properties {
			equal(t, "whether model APIs take "+key+" of "+tool.Name, validKey.MatchString(key), true)
		}
	}
	return counts
}

func npmFolder(t *testing.T, name string) string {
	npmProgram(t, "mcp-inspector")
	return must(filepath.Abs(filepath.Join("node", "node_modules", name)))
}

// operationsIn counts them without the gateway's help.
func operationsIn(t *testing.T, path string) (n int) {
	for _, item := range decode[struct {
		Paths map[string]map[string]json.RawMessage
	}](t, must(os.ReadFile(path))).Paths {
		for key := range item {
			if slices.Contains(strings.Fields("get put post delete options head patch trace"), key) {
				n++
			}
		}
	}
	return n
}

func TestGitHubsDescriptionLoads(t *testing.T) {
	t.Parallel()
	path := filepath.Join(npmFolder(t, "@octokit/openapi"), "generated", "api.github.com.json")
	d := configure(t, "mcpServers: {gh: {openapi: {spec: %q}}}", path)
	d.binary = plainBinary
	tools := checkTools(t, d.launch().started().connect(legacy, "ada"))["gh"]
	// It is at uploads.github.com.
	equal(t, "what is skipped", regexp.MustCompile(`skipped \w+`).FindAllString(d.output.String(), -1), []string{"skipped repos_upload"})
	equal(t, "the number of tools", tools, operationsIn(t, path)-1)
	lacks(t, d.output.String(), "withheld")
	t.Log(tools, "tools")
}

func TestEveryExampleDescriptionLoads(t *testing.T) {
	t.Parallel()
	folder, config, paths := npmFolder(t, "@readme/oas-examples"), "mcpServers:\n", map[string]string{}
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, _ error) error {
		if regexp.MustCompile(`^[23]\.\d/.*\.(json|yaml)$`).MatchString(name) && !entry.IsDir() {
			key := fmt.Sprint("d", len(paths))
			paths[key], config = name, config+fmt.Sprintf("  %s: {openapi: {spec: %q, baseUrl: 'http://127.0.0.1:1'}}\n", key, filepath.Join(folder, name))
		}
		return nil
	})
	d := configure(t, "%s", config)
	d.binary = plainBinary
	counts, report := checkTools(t, d.launch().started().connect(legacy, "ada")), d.mustRun("check")
	tools, skipped := 0, 0
	for key, name := range paths {
		lines := regexp.MustCompile(`server `+key+`: skipped .*`).FindAllString(report, -1)
		for _, line := range lines {
			t.Log(name, line)
			equal(t, "whether the reason in "+line+" is a known one", regexp.MustCompile(`does not send that method|go to one origin`).MatchString(line), true)
		}
		if tools, skipped = tools+counts[key], skipped+len(lines); strings.HasSuffix(name, ".json") && counts[key]+len(lines) < operationsIn(t, filepath.Join(folder, name)) {
			t.Errorf("%s has only %d tools", name, counts[key])
		}
	}
	equal(t, "whether the documents were found", len(paths) > 100, true)
	t.Logf("%d documents, %d tools, %d operations skipped", len(paths), tools, skipped)
}

func TestATangledDescriptionStaysSmall(t *testing.T) {
	t.Parallel()
	const n = 3000
	var paths, schemas []string
	for i := range n {
		paths = append(paths, fmt.Sprintf(`"/%d":{"post":{"operationId":"o%[1]d","requestBody":{"content":{"application/json":{"schema":{"$ref":"#/components/schemas/S%[1]d"}}}}}}`, i))
		schemas = append(schemas, fmt.Sprintf(`"S%d":{"description":%q,"properties":{"a":{"$ref":"#/components/schemas/S%d"},"b":{"$ref":"#/components/schemas/S%d"}}}`, i, strings.Repeat("words ", 100), (i+1)%n, i*7%n))
	}
	d := configure(t, `mcpServers: {api: {openapi: {spec: api.json, baseUrl: 'http://127.0.0.1:1'}, includeTools: [o1, o2999]}}`)
	d.binary = plainBinary
	d.write("api.json", `{"openapi":"3.1.0","paths":{`+strings.Join(paths, ",")+`},"components":{"schemas":{`+strings.Join(schemas, ",")+`}}}`)
	c := d.launch().started().connect(legacy, "ada")
	equal(t, "the tools", checkTools(t, c)["api"], 2)
	equal(t, "whether they are small", len(c.request("tools/list", "").body) < 40_000, true)
	contains(t, d.output.String(), "the farthest of those take any value")
}

func TestASmallDescriptionCannotStandForAHugeOne(t *testing.T) {
	t.Parallel()
	d := configure(t, `mcpServers:
  aliases: {openapi: {spec: aliases.yaml, baseUrl: 'http://127.0.0.1:1'}}
  shared: {openapi: {spec: shared.yaml, baseUrl: 'http://127.0.0.1:1'}}`)
	d.binary = plainBinary
	long, paths := strings.Repeat("x", 200_000), ""
	for i := range 1000 {
		paths += fmt.Sprintf("  /%d: {get: {parameters: [{$ref: '#/p'}]}}\n", i)
	}
	d.write("aliases.yaml", "openapi: 3.0.0\na: &a "+long+"\nb: [*a"+strings.Repeat(", *a", 3000)+"]")
	d.write("shared.yaml", "openapi: 3.0.0\np: {name: p, in: query, description: "+long+"}\npaths:\n"+paths)
	stdout, _, _ := d.run("check")
	contains(t, stdout, "aliases: expand to more than", "its tools would take more than 64 MiB")
}
