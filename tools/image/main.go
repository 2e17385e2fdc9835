// Command image packs static builds of flux-sharder into one container image for several
// architectures. It needs no container engine and no base image, and the same binaries
// always give the same digest.
//
//	image REFERENCE LAYOUT_DIRECTORY ARCHITECTURE=BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	program = "flux-sharder"
	// user is numeric, so that the kubelet can verify runAsNonRoot.
	user = "65532:65532"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return errors.New("give a reference, a directory to write, and ARCHITECTURE=BINARY at least once; PLATFORMS must name a Linux one")
	}
	tag, err := name.NewTag(args[0])
	if err != nil {
		return fmt.Errorf("%q cannot name an image; see IMAGE and VERSION: %w", args[0], err)
	}
	var index v1.ImageIndex = empty.Index
	for _, build := range args[2:] {
		architecture, binary, _ := strings.Cut(build, "=")
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		image, err := imageOf(binary, platform)
		if err != nil {
			return fmt.Errorf("packing %s: %w", build, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	dir, err := layout.Write(args[1], empty.Index)
	if err != nil {
		return err
	}
	// containerd imports an image under this name, and the kubelet spells Docker Hub without "index".
	return dir.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          strings.Replace(tag.Name(), name.DefaultRegistry+"/", "docker.io/", 1),
		"org.opencontainers.image.ref.name": tag.TagStr(),
	}))
}

func imageOf(binary string, platform v1.Platform) (v1.Image, error) {
	layer, err := layerOf(binary)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Entrypoint: []string{"/" + program}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON), layer)
}

func layerOf(binary string) (v1.Layer, error) {
	content, err := os.ReadFile(binary) //nolint:gosec // whoever runs this names the file
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	headerErr := w.WriteHeader(&tar.Header{Name: program, Mode: 0o755, Size: int64(len(content))})
	_, writeErr := w.Write(content)
	if err := errors.Join(headerErr, writeErr, w.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
