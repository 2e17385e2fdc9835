package integration_test

import (
	"net/http"
	"testing"

	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

func TestProfilesAreServedOnRequest(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	addr, err := process.FreeAddress()
	if err != nil {
		t.Fatal(err)
	}
	l.Operator("--shards=1", "--pprof-addr="+addr)
	l.Eventually("a heap profile is served", func() bool {
		reply, err := http.Get("http://" + addr + "/debug/pprof/heap")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
}
