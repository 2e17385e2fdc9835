package main

import (
	"archive/tar"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// built packs one file for each architecture, which holds that architecture's name.
func built(t *testing.T, architectures ...string) (v1.ImageIndex, v1.Descriptor) {
	t.Helper()
	dir := t.TempDir()
	args := []string{"flux-sharder:v1", filepath.Join(dir, "layout")}
	for _, a := range architectures {
		check(t, os.WriteFile(filepath.Join(dir, a), []byte(a), 0o600))
		args = append(args, a+"="+filepath.Join(dir, a))
	}
	check(t, run(args))
	top, err := layout.ImageIndexFromPath(args[1])
	check(t, err)
	listed, err := top.IndexManifest()
	check(t, err)
	index, err := top.ImageIndex(listed.Manifests[0].Digest)
	check(t, err)
	return index, listed.Manifests[0]
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachArchitectureRunsItsOwnBinaryWithoutRoot(t *testing.T) {
	index, entry := built(t, "amd64", "arm64")
	listed, err := index.IndexManifest()
	check(t, err)
	got := []string{entry.Annotations["io.containerd.image.name"]}
	for _, m := range listed.Manifests {
		image, err := index.Image(m.Digest)
		check(t, err)
		config, err := image.ConfigFile()
		check(t, err)
		files := tar.NewReader(mutate.Extract(image))
		file, err := files.Next()
		check(t, err)
		content, err := io.ReadAll(files)
		check(t, err)
		got = append(got, strings.Join([]string{m.Platform.String(), config.Config.User, config.Config.Entrypoint[0], file.Name, file.FileInfo().Mode().String(), string(content)}, " "))
	}
	want := []string{
		"docker.io/library/flux-sharder:v1",
		"linux/amd64 65532:65532 /flux-sharder flux-sharder -rwxr-xr-x amd64",
		"linux/arm64 65532:65532 /flux-sharder flux-sharder -rwxr-xr-x arm64",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSameBinariesGiveTheSameDigest(t *testing.T) {
	_, first := built(t, "amd64")
	if _, second := built(t, "amd64"); first.Digest != second.Digest {
		t.Errorf("digests %s and %s", first.Digest, second.Digest)
	}
}

func TestBadReferenceNamesWhatToChange(t *testing.T) {
	if err := run([]string{"Upper Case:v1", t.TempDir(), "amd64=none"}); err == nil || !strings.Contains(err.Error(), "IMAGE and VERSION") {
		t.Errorf("error: %v", err)
	}
}
