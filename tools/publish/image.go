package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric, so that the kubelet can verify runAsNonRoot.
const user = "65532:65532"

// writeImage replaces dir with an OCI layout that has one image for each binary, and returns the digest of their
// index. An image holds its binary and nothing else, so the same binaries always give the same digest.
func writeImage(dir string, binaries []binary) (v1.Hash, error) {
	var index v1.ImageIndex = empty.Index
	for _, b := range binaries {
		platform := v1.Platform{OS: "linux", Architecture: b.architecture}
		image, err := imageOf(b.path, platform)
		if err != nil {
			return v1.Hash{}, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if err := os.RemoveAll(dir); err != nil {
		return v1.Hash{}, err
	}
	written, err := layout.Write(dir, empty.Index)
	if err != nil {
		return v1.Hash{}, err
	}
	if err := written.AppendIndex(index); err != nil {
		return v1.Hash{}, err
	}
	return index.Digest()
}

// readImage returns the index that writeImage has put in dir.
func readImage(dir string) (v1.ImageIndex, error) {
	top, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	listed, err := top.IndexManifest()
	if err != nil {
		return nil, err
	}
	if len(listed.Manifests) != 1 {
		return nil, errors.New("the layout does not hold exactly one image")
	}
	return top.ImageIndex(listed.Manifests[0].Digest)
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
	content, err := os.ReadFile(binary) //nolint:gosec // This tool has just built the file.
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
