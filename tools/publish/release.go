package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	utilversion "k8s.io/apimachinery/pkg/util/version"
)

const program = "flux-sharder"

// release is one version in one registry. Every name derives from those two.
type release struct {
	registry  string
	version   string
	plainHTTP bool
	// config is the directory that holds the chart and the kustomizations.
	config string
	// dir holds what pack has made.
	dir string
}

func (r release) validate() error {
	// A name with no host, such as a bare team, would otherwise be taken for one on Docker Hub.
	_, err := name.NewRepository(r.imageRepository(), name.StrictValidation)
	if err != nil || strings.Contains(r.registry, "://") {
		return fmt.Errorf("REGISTRY=%s is no registry: give a host and a path in lower case, with no scheme or tag, "+
			"such as registry.example/team", r.registry)
	}
	if _, err := utilversion.ParseSemantic(r.version); err != nil {
		return fmt.Errorf("VERSION=%s cannot be a chart's version: give a semantic one, such as 0.3.0-test.1", r.version)
	}
	return nil
}

func (r release) imageRepository() string { return r.registry + "/" + program }

// charts is where helm pushes to. It adds the chart's name by itself.
func (r release) charts() string { return r.registry + "/charts" }

func (r release) chartRepository() string { return r.charts() + "/" + program }

// tag is that of the image and of the chart. A tag cannot have a plus sign, and this is how helm replaces it.
func (r release) tag() string { return strings.ReplaceAll(r.version, "+", "_") }

func (r release) layoutDir() string { return filepath.Join(r.dir, "image") }

func (r release) chartFile() string { return filepath.Join(r.dir, program+"-"+r.version+".tgz") }

// command prepares a program whose messages go to standard error, so that standard output has only the manifests.
func command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...) //nolint:gosec // Whoever runs this tool chooses the arguments.
	cmd.Stdout = os.Stderr
	cmd.Stderr = os.Stderr
	return cmd
}
