package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// binary is a static build for Linux on one architecture.
type binary struct {
	architecture string
	path         string
}

func (r release) buildAndPack(ctx context.Context, architectures []string) error {
	if len(architectures) == 0 {
		return errors.New("ARCHITECTURES is empty: name at least one, such as amd64")
	}
	stage, err := os.MkdirTemp("", program)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()

	var binaries []binary
	for _, architecture := range architectures {
		b := binary{architecture: architecture, path: filepath.Join(stage, architecture)}
		if err := r.build(ctx, b); err != nil {
			return fmt.Errorf("building for %s: %w", architecture, err)
		}
		binaries = append(binaries, b)
	}
	return r.pack(ctx, stage, binaries)
}

// build uses the flags of .goreleaser.yaml, so that the image has the same binary as the archive.
func (r release) build(ctx context.Context, b binary) error {
	fmt.Fprintf(os.Stderr, "Building %s %s for linux/%s\n", program, r.version, b.architecture)
	linker := "-ldflags=-s -w -X flux-sharder/internal/version.stamp=" + r.version
	cmd := command(ctx, "go", "build", "-trimpath", linker, "-o", b.path, "./cmd/flux-sharder")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+b.architecture)
	return cmd.Run()
}

// pack writes the image, and then the chart and install.yaml, which both name that image by its digest. So whoever
// pins or verifies the chart has done the same for the image. It edits a copy of the manifests in stage.
func (r release) pack(ctx context.Context, stage string, binaries []binary) error {
	digest, err := writeImage(r.layoutDir(), binaries)
	if err != nil {
		return fmt.Errorf("writing the image: %w", err)
	}
	if err := os.CopyFS(filepath.Join(stage, "config"), os.DirFS(r.config)); err != nil {
		return err
	}
	if err := r.packChart(ctx, filepath.Join(stage, "config", "chart"), digest.String()); err != nil {
		return fmt.Errorf("packing the chart: %w", err)
	}
	if err := r.writeInstallYAML(ctx, stage, digest.String()); err != nil {
		return fmt.Errorf("writing install.yaml: %w", err)
	}
	return nil
}

func (r release) packChart(ctx context.Context, chart, digest string) error {
	if err := setLine(filepath.Join(chart, "values.yaml"), "  repository: ", r.imageRepository()); err != nil {
		return err
	}
	image := r.imageRepository() + ":" + r.tag() + "@" + digest
	if err := setLine(filepath.Join(chart, "Chart.yaml"), "  flux-sharder/image: ", image); err != nil {
		return err
	}
	return command(ctx, "helm", "package", chart, "--version="+r.version, "--app-version="+r.version, "--destination="+r.dir).Run()
}

// setLine replaces the value on the line that begins with key. Unlike a YAML encoder, it keeps the comments, which
// are what helm show values is read for.
func setLine(path, key, value string) error {
	text, err := os.ReadFile(filepath.Clean(path))
	if err != nil {
		return err
	}
	before, rest, found := strings.Cut(string(text), "\n"+key)
	if !found {
		return fmt.Errorf("%s has no line that begins with %q", filepath.Base(path), key)
	}
	_, after, _ := strings.Cut(rest, "\n")
	return os.WriteFile(path, fmt.Appendf(nil, "%s\n%s%q\n%s", before, key, value, after), 0o600) //nolint:gosec // The file is our own copy.
}

func (r release) writeInstallYAML(ctx context.Context, stage, digest string) error {
	const overlay = "resources: [config/default]\nimages: [{name: %s, newName: %q, newTag: %q, digest: %q}]\n"
	text := fmt.Appendf(nil, overlay, program, r.imageRepository(), r.tag(), digest)
	if err := os.WriteFile(filepath.Join(stage, "kustomization.yaml"), text, 0o600); err != nil {
		return err
	}
	return command(ctx, "kubectl", "kustomize", stage, "--output="+filepath.Join(r.dir, "install.yaml")).Run()
}
