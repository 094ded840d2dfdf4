package e2e

import (
	"archive/zip"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
	"debug/pe"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

type target struct{ os, arch string }

// TestReleaseArchiveDoesTheMainJob is not parallel: its build would starve the
// other tests, and it takes the place of their binary.
func TestReleaseArchiveDoesTheMainJob(t *testing.T) {
	host := target{runtime.GOOS, runtime.GOARCH}
	targets := []target{host}
	if *fullFaults {
		targets = []target{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}, {"windows", "arm64"}}
	}
	dist := makeSnapshot(t, host)
	version := decode[struct{ Version string }](t, must(os.ReadFile(filepath.Join(dist, "metadata.json")))).Version
	checksums := string(must(os.ReadFile(filepath.Join(dist, "checksums.txt"))))
	equal(t, "the archives with a checksum", strings.Count(checksums, "\n"), len(targets))

	var installed string
	for _, to := range targets {
		name, extension, binary := fmt.Sprintf("mcp-gateway_%s_%s_%s", version, to.os, to.arch), ".tar.gz", "gateway"
		if to.os == "windows" {
			extension, binary = ".zip", "gateway.exe"
		}
		archive := filepath.Join(dist, name+extension)
		contains(t, checksums, fmt.Sprintf("%x  %s\n", sha256.Sum256(must(os.ReadFile(archive))), name+extension))
		folder := filepath.Join(unpack(t, archive), name)
		for _, file := range []string{binary, "LICENSE", "README.md", "CHANGELOG.md", "docs/install.md", "docs/images/console.png", "examples/gateway.yaml"} {
			if info, err := os.Stat(filepath.Join(folder, file)); err != nil {
				t.Fatal(err)
			} else if extension != ".zip" { // whose times unpack does not keep
				equal(t, "the year of "+file+", which must not be that of the build", info.ModTime().UTC().Year(), 2020)
			}
		}
		checkExecutable(t, filepath.Join(folder, binary), to)
		if to == host {
			installed = folder
		}
	}

	usual := gatewayBinary
	t.Cleanup(func() { gatewayBinary = usual })
	gatewayBinary = func(testing.TB) string { return filepath.Join(installed, "gateway") }

	d := configure(t, "mcpServers: {notes: {%s}}", child(puppet.Options{}))
	contains(t, d.mustRun("version"), "gateway v"+version+" (")
	d.mustRun("check", "--offline", "-c", filepath.Join(installed, "examples", "gateway.yaml"), "--data-dir", t.TempDir())
	d.launch().started().connect(legacy, "ann").call("notes__run", "{}").ok()
	r := d.lastRecord("--method", "tools/call")
	equal(t, "the call's record", []string{r.Subject, r.Server, r.Name, r.Outcome}, []string{"ann", "notes", "run", "ok"})
	contains(t, d.mustRun("audit", "verify"), "intact")
}

// makeSnapshot runs GoReleaser with the repository's config, and returns the folder of what it
// made. Without -full that is only the host's archive, compiled without the profile.
func makeSnapshot(t *testing.T, host target) (dist string) {
	t.Helper()
	goreleaser := backing.Program(t, "goreleaser", "goreleaser")
	var config map[string]any
	if err := yaml.Unmarshal(must(os.ReadFile(filepath.Join(repository, ".goreleaser.yaml"))), &config); err != nil {
		t.Fatal(err)
	}
	// The race detector needs cgo, which a release has none of.
	flags := slices.DeleteFunc(strings.Fields(string(must(exec.Command("go", "env", "GOFLAGS").Output()))), func(flag string) bool { return flag == "-race" })
	if !*fullFaults {
		build := config["builds"].([]any)[0].(map[string]any)
		build["goos"], build["goarch"], flags = []string{host.os}, []string{host.arch}, append(flags, "-pgo=off")
	}
	dir := t.TempDir()
	path, dist := filepath.Join(dir, "goreleaser.yaml"), filepath.Join(dir, "dist")
	config["dist"] = dist
	if err := os.WriteFile(path, must(yaml.Marshal(config)), 0o600); err != nil {
		t.Fatal(err)
	}
	// Its own limit is lifted, so that a slow machine has as long as go test allows.
	cmd := exec.CommandContext(t.Context(), goreleaser, "release", "--snapshot", "--config", path, "--timeout", "24h")
	cmd.Dir, cmd.Env = repository, append(os.Environ(), "GOFLAGS="+strings.Join(flags, " "))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("goreleaser: %v\n%s", err, out)
	}
	return dist
}

// unpack returns a new folder with the files of an archive.
func unpack(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	if filepath.Ext(archive) == ".zip" {
		files := must(zip.OpenReader(archive))
		defer files.Close()
		if err := os.CopyFS(dir, files); err != nil {
			t.Fatal(err)
		}
	} else if out, err := exec.Command("tar", "-xzf", archive, "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, out)
	}
	return dir
}

// checkExecutable checks that a file is a program for the target, and holds nothing of the machine that built it.
func checkExecutable(t *testing.T, path string, to target) {
	t.Helper()
	file := must(os.Open(path))
	defer file.Close()
	var arch string
	switch to.os {
	case "linux":
		program := must(elf.NewFile(file))
		arch = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[program.Machine]
		equal(t, "the libraries that it needs", len(must(program.ImportedLibraries())), 0)
	case "darwin":
		arch = map[macho.Cpu]string{macho.CpuAmd64: "amd64", macho.CpuArm64: "arm64"}[must(macho.NewFile(file)).Cpu]
	case "windows":
		arch = map[uint16]string{pe.IMAGE_FILE_MACHINE_AMD64: "amd64", pe.IMAGE_FILE_MACHINE_ARM64: "arm64"}[must(pe.NewFile(file)).Machine]
	}
	equal(t, "the processor of "+path, arch, to.arch)
	contains(t, must(buildinfo.Read(file)).String(), "CGO_ENABLED=0", "-trimpath=true")
}
