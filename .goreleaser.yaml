# The release archives. docs/install.md says how to make them.
version: 2
project_name: mcp-gateway

builds:
  - main: ./cmd/gateway
    binary: gateway
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [grpcnotrace] # its unused debug page keeps the linker from dropping a quarter of the program
    ldflags: ["-s -w -X github.com/mcpgateway/mcp-gateway/internal/wire.version=v{{ .Version }}"]
    mod_timestamp: "1577836800" # the time of the other files, below

archives:
  - name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    # Nothing of the machine that builds is recorded, so a commit always gives the same bytes.
    # The time is not the commit's, for which GoReleaser takes the present in a clone with no remote.
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - {src: LICENSE, info: &text {owner: root, group: root, mode: 0644, mtime: "2020-01-01T00:00:00Z"}}
      - {src: README.md, info: *text}
      - {src: CHANGELOG.md, info: *text}
      - {src: docs, info: *text}
      - {src: examples, info: *text}

checksum:
  name_template: checksums.txt

changelog:
  disable: true # CHANGELOG.md is it

release:
  github: {owner: mcpgateway, name: mcp-gateway} # or else goreleaser check needs a remote
