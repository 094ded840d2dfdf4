# Build the module first:
#   GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o examples/plugin/words.wasm ./examples/plugin
# Then call words__count with {"text": "the cat and the hat"}. See docs/scripts.md.
mcpServers:
  words:
    plugin:
      module: ${MODULE:-words.wasm}
      config: {ignore: the and}
