package cluster_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// startGitServer runs a pod, since that is the one address which every cluster can reach.
func (s site) startGitServer() {
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_SYSTEM": os.DevNull,
		"GIT_AUTHOR_NAME": home, "GIT_AUTHOR_EMAIL": "test@example.com", "GIT_COMMITTER_NAME": home, "GIT_COMMITTER_EMAIL": "test@example.com",
	} {
		s.Setenv(name, value)
	}
	s.undo("delete", "namespaces", "-l", testLabel)
	// A pod is refused until its namespace has the default service account.
	manifests := s.render("server.yaml", values{"Namespace": home, "Image": s.busybox})
	s.until("the Git server is created", func() error {
		_, err := try([]byte(manifests), "kubectl", "apply", "-f", "-")
		return err
	})
	s.kubectl("-n", home, "wait", "pod/git", "--for=condition=Ready", "--timeout="+patience.String())
	var pod corev1.Pod
	s.must(s.get(home, "git", &pod))
	s.gitServer = "http://" + net.JoinHostPort(pod.Status.PodIP, "8080") + "/cgi-bin/git/"
}

// clone is a repository on this machine, which push copies to the server.
type clone struct{ name, dir, url string }

func (s site) newClone(name string) clone {
	c := clone{name, s.TempDir(), s.gitServer + name}
	s.run("git", "init", "--initial-branch=main", c.dir)
	return c
}

func (s site) write(dir, file, text string) {
	s.Helper()
	path := filepath.Join(dir, file)
	s.must(os.MkdirAll(filepath.Dir(path), 0o750))
	s.must(os.WriteFile(path, []byte(text), 0o600))
}

// copyTree replaces a directory.
func (s site) copyTree(to, from string) {
	s.Helper()
	s.must(os.RemoveAll(to))
	s.must(os.CopyFS(to, os.DirFS(from)))
}

func (s site) commit(c clone) {
	s.Helper()
	s.run("git", "-C", c.dir, "add", "--all")
	s.run("git", "-C", c.dir, "commit", "--message="+s.Name())
	s.push(c)
}

// push uploads what the server must reply to a client that lists the branches, and to one that clones the last commit.
func (s site) push(c clone) {
	s.Helper()
	line := func(text string) string { return fmt.Sprintf("%04x%s\n", len(text)+5, text) }
	const flush = "0000"
	head := strings.TrimSpace(s.run("git", "-C", c.dir, "rev-parse", "HEAD"))
	pack := s.pipe(line("want "+head)+line("deepen 1")+flush+line("done"), "git", "upload-pack", "--stateless-rpc", c.dir)
	refs := line("# service=git-upload-pack") + flush + line(head+" HEAD\x00shallow symref=HEAD:refs/heads/main") + line(head+" refs/heads/main") + flush

	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, file := range [][2]string{{head, pack}, {"refs", refs}} {
		s.must(w.WriteHeader(&tar.Header{Name: c.name + "/" + file[0], Mode: 0o644, Size: int64(len(file[1]))}))
		_, err := w.Write([]byte(file[1]))
		s.must(err)
	}
	s.must(w.Close())
	s.pipe(archive.String(), "kubectl", "-n", home, "exec", "-i", "git", "--", "/bin/busybox", "tar", "-x", "-C", "/srv")
}
