package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

const (
	// replyLimit leaves room for a controller that has a histogram for each of 30,000 objects.
	replyLimit = 64 << 20
)

// podClient goes to a pod itself: through no proxy, with no credentials, and to no other place that a reply names.
var podClient = &http.Client{
	Transport: &http.Transport{
		DisableKeepAlives:  true,
		DisableCompression: true,
		DialContext:        (&net.Dialer{Timeout: timing.Scrape}).DialContext,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// route is one way to the port on which a controller serves its metrics.
type route struct {
	name string
	via  *http.Client
	// base is the URL that leads to the root of that port.
	base string
	// trusted means that the route cannot lead into another cluster.
	trusted bool
}

// routes returns the ways to a target, in the order in which to try them. A pod of the cluster goes to the target's own
// address first. From anywhere else a port-forward is likeliest to work,
// as Flux's NetworkPolicy shuts out the API server's proxy.
func (c *Client) routes(target snapshot.Target) []route {
	port := strconv.Itoa(int(target.Port))
	forward := route{
		name:    "pods/portforward",
		via:     &http.Client{Transport: portForward{client: c, target: target}, CheckRedirect: podClient.CheckRedirect},
		base:    "http://localhost:" + port,
		trusted: true,
	}
	// Following a redirect would send our credentials along.
	viaServer := *c.http
	viaServer.CheckRedirect = podClient.CheckRedirect
	proxy := route{
		name:    "pods/proxy",
		via:     &viaServer,
		base:    c.objects.Get().AbsPath("/api/v1/namespaces", c.Namespace, "pods", target.Pod+":"+port, "proxy").URL().String(),
		trusted: true,
	}
	direct := route{
		name:    "the pod's address",
		via:     podClient,
		base:    "http://" + net.JoinHostPort(target.IP, port),
		trusted: c.inCluster(),
	}
	throughServer := []route{forward, proxy}
	if c.NoPortForward {
		throughServer = []route{proxy}
	}
	if c.inCluster() {
		return append([]route{direct}, throughServer...)
	}
	return append(throughServer, direct)
}

// overFirst calls read for one route after the other, until that works. Its error has what each of them said.
func overFirst[T any](routes []route, read func(route) (T, error)) (T, error) {
	var failure error
	for _, r := range routes {
		value, err := read(r)
		if err == nil {
			return value, nil
		}
		if failure == nil {
			failure = fmt.Errorf("by %s: %w", r.name, err)
		} else {
			failure = fmt.Errorf("%w; by %s: %w", failure, r.name, err)
		}
	}
	var none T
	return none, failure
}

// inCluster reports whether we run in a pod of the very cluster that we talk to.
// Anywhere else, the address of one of its pods may belong to a pod of another cluster.
func (c *Client) inCluster() bool {
	server, err := url.Parse(c.config.Host)
	if err != nil || c.config.Proxy != nil {
		return false
	}
	own := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return server.Host == own
}

// identify returns an error unless the metrics that came by this route are known to be the target's.
// Both of the times that it compares are by the clock of the target's node.
func (r route) identify(all families, target snapshot.Target) error {
	if r.trusted {
		return nil
	}
	const doubt = "the process there may be another cluster's"
	started := single(all[processStart])
	switch {
	case target.Started == 0:
		return fmt.Errorf("%s, as the status of pod %s shows no running container", doubt, target.Pod)
	case started == 0:
		return fmt.Errorf("%s, as it has no usable %s", doubt, processStart)
	case math.Abs(started-float64(target.Started)) > timing.StartTolerance.Seconds():
		return fmt.Errorf("%s, as it did not start when the container in pod %s did", doubt, target.Pod)
	default:
		return nil
	}
}

// get calls read with the body of the page at a path, which may have a query.
func (r route) get(ctx context.Context, path string, timeout time.Duration, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// The URL of the API server's proxy may have a query of its own, which is for the API server.
	base, _, _ := strings.Cut(r.base, "?")
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
	if err != nil {
		return err
	}
	reply, err := r.via.Do(req)
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the reply is %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return read(http.MaxBytesReader(nil, reply.Body, replyLimit))
}
