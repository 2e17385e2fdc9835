package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"flux-sharder/test/controlplane"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(text)
}

func find(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return match[1]
}

// standIns returns one file for each architecture, which holds that architecture's name.
func standIns(t *testing.T) (binaries []binary) {
	t.Helper()
	for _, architecture := range []string{"amd64", "arm64"} {
		b := binary{architecture: architecture, path: filepath.Join(t.TempDir(), architecture)}
		must(t, os.WriteFile(b.path, []byte(architecture), 0o600))
		binaries = append(binaries, b)
	}
	return binaries
}

// packed returns a release for a registry on loopback that answers with handler.
func packed(t *testing.T, handler http.Handler) release {
	t.Helper()
	tools := t.TempDir()
	for _, tool := range []string{"helm", "kubectl"} {
		path, err := controlplane.Binary(t.Context(), tool)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(tools, tool)))
	}
	t.Setenv("PATH", tools+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HELM_CONFIG_HOME", t.TempDir())
	t.Setenv("HELM_CACHE_HOME", t.TempDir())
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)

	r := release{registry: server.Listener.Addr().String() + "/team", version: "1.2.3+abc", plainHTTP: true, config: "../../config", dir: t.TempDir()}
	must(t, r.validate())
	must(t, r.pack(t.Context(), t.TempDir(), standIns(t)))
	return r
}

func emptyRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// imageInChart renders a chart, and returns the image of the operator.
func imageInChart(t *testing.T, chart string, args ...string) string {
	t.Helper()
	var manifests strings.Builder
	helm := command(t.Context(), "helm", append([]string{"template", program, chart, "--set=shards=2"}, args...)...)
	helm.Stdout = &manifests
	must(t, helm.Run())
	return find(t, `image: "(.*)"`, manifests.String())
}

func TestPrintedManifestsLeadToTheImageThatWasBuilt(t *testing.T) {
	r := packed(t, emptyRegistry())
	var printed strings.Builder
	must(t, r.push(t.Context(), &printed))

	chart := find(t, `url: oci://(\S+)`, printed.String()) + "@" + find(t, `digest: (\S+)`, printed.String())
	image := imageInChart(t, "oci://"+chart, "--plain-http")
	digest := find(t, "^"+r.registry+`/flux-sharder:1.2.3_abc@(sha256:\w+)$`, image)
	if plain := find(t, `image: (\S+)`, read(t, r.dir, "install.yaml")); plain != image {
		t.Errorf("install.yaml runs %s, and the chart %s", plain, image)
	}
	if diff := cmp.Diff(r.imageRepository()+"@"+digest+"\n"+chart+"\n", read(t, r.dir, "digests.txt")); diff != "" {
		t.Errorf("what is to be signed (-want +got):\n%s", diff)
	}
	want := []string{
		"linux/amd64 65532:65532 /flux-sharder flux-sharder -rwxr-xr-x amd64",
		"linux/arm64 65532:65532 /flux-sharder flux-sharder -rwxr-xr-x arm64",
	}
	if diff := cmp.Diff(want, pull(t, image)); diff != "" {
		t.Errorf("the images (-want +got):\n%s", diff)
	}
}

// pull describes each image of an index: its platform, user and entry point, and its first file.
func pull(t *testing.T, reference string) (images []string) {
	t.Helper()
	parsed, err := name.ParseReference(reference)
	must(t, err)
	index, err := remote.Index(parsed)
	must(t, err)
	listed, err := index.IndexManifest()
	must(t, err)
	for _, m := range listed.Manifests {
		image, err := index.Image(m.Digest)
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		files := tar.NewReader(mutate.Extract(image))
		file, err := files.Next()
		must(t, err)
		content, err := io.ReadAll(files)
		must(t, err)
		images = append(images, strings.Join([]string{m.Platform.String(), config.Config.User, config.Config.Entrypoint[0], file.Name, file.FileInfo().Mode().String(), string(content)}, " "))
	}
	return images
}

func TestImageThatTheUserNamesIsNotOutrankedByTheChartsDigest(t *testing.T) {
	r := packed(t, emptyRegistry())
	other := "sha256:" + strings.Repeat("0", 64)
	for value, want := range map[string]string{
		"image.tag=1.2.3":                   r.imageRepository() + ":1.2.3",
		"image.repository=mirror.example/x": "mirror.example/x:1.2.3_abc",
		"image.digest=" + other:             r.imageRepository() + ":1.2.3_abc@" + other,
	} {
		if got := imageInChart(t, r.chartFile(), "--set-string="+value); got != want {
			t.Errorf("%s gives the image %s, want %s", value, got, want)
		}
	}
}

func TestRefusedPushPrintsNoManifestAndNamesTheFix(t *testing.T) {
	for _, refused := range []string{"/team/flux-sharder/", "/team/charts/"} {
		accept := emptyRegistry()
		r := packed(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if strings.Contains(request.URL.Path, refused) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			accept.ServeHTTP(w, request)
		}))
		var printed strings.Builder
		err := r.push(t.Context(), &printed)
		if err == nil || !strings.Contains(err.Error(), "docker login") || printed.Len() > 0 {
			t.Errorf("with %s refused, got the error %v and the output %q", refused, err, printed.String())
		}
	}
}

func TestSameBinariesGiveTheSameDigest(t *testing.T) {
	dir := t.TempDir()
	first, err := writeImage(dir, standIns(t))
	must(t, err)
	second, err := writeImage(dir, standIns(t))
	must(t, err)
	if first != second {
		t.Errorf("the digests are %s and %s", first, second)
	}
}

func TestBadNamesAreRefusedBeforeAnythingIsBuilt(t *testing.T) {
	for _, tc := range []struct{ registry, version, says string }{
		{registry: "", version: "1.2.3", says: "REGISTRY"},
		{registry: "team", version: "1.2.3", says: "REGISTRY"},
		{registry: "oci://registry.example/team", version: "1.2.3", says: "REGISTRY"},
		{registry: "registry.example/Team", version: "1.2.3", says: "REGISTRY"},
		{registry: "registry.example/team:dev", version: "1.2.3", says: "REGISTRY"},
		{registry: "registry.example/team", version: "dev", says: "VERSION"},
	} {
		if err := (release{registry: tc.registry, version: tc.version}).validate(); err == nil || !strings.Contains(err.Error(), tc.says) {
			t.Errorf("%s at %s: got %v, want an error that names %s", tc.registry, tc.version, err, tc.says)
		}
	}
}

func TestWalkthroughShowsWhatIsPrinted(t *testing.T) {
	r := packed(t, emptyRegistry())
	var printed strings.Builder
	must(t, r.push(t.Context(), &printed))
	shown := strings.NewReplacer(r.registry, "registry.example/team", "  insecure: true\n", "").Replace(printed.String())
	shown = regexp.MustCompile(`sha256:.*`).ReplaceAllString(shown, "sha256:... # the version")
	if !strings.Contains(read(t, "../../docs/install.md"), shown) {
		t.Errorf("docs/install.md does not show:\n%s", shown)
	}
}
