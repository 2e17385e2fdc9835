package clone

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/events"
)

// These times are in seconds, as a pod's spec has them.
const (
	// minGracePeriod is that of helm-controller in a standard install. It is twice an action's default timeout.
	minGracePeriod = 600
	// probeGracePeriod is what a container gets when the kubelet restarts it for a failed probe.
	// The hook gives up on a hung process sooner, so the kubelet does not record that it failed.
	probeGracePeriod = 60
	// shutdownTime is the end of the grace period, which the hook leaves for its last scrape and for the controller to exit.
	shutdownTime = 30
)

const (
	// hookName is the script's $0, which names it in a list of processes.
	hookName = "wait-until-idle"
	// metricsAddrVariable gives the hook a --metrics-addr that only the kubelet can expand.
	metricsAddrVariable = "FLUX_SHARDER_METRICS_ADDR"
)

// hookScript runs the command in its last arguments, if there is one, and then waits until no worker is busy.
// Any change to its text rolls every shard, so it is explained here:
//
//   - The user's command runs first, so that nothing stands between the last scrape and SIGTERM.
//     The hook waits even if that command fails, and then exits with its status.
//   - A scrape is limited by a watchdog. Some builds of busybox crash on wget -T, and its timeout
//     command leaves a zombie for a controller that is PID 1.
//   - Only a complete scrape with no work in it shows that the process is idle. One that does not lead has no workers.
//   - A failed scrape, or queued work that no worker has taken, is a doubt. Four in a row end the wait,
//     which takes 3 s if nothing listens, and longer than a Lease lasts if the process hangs.
//   - Scrapes follow each other closely enough to find the pause of an object with a very short interval.
//   - The text has no braces after a dollar sign, which Flux would substitute in a rendered shard.
const hookScript = `port=$1
deadline=$(($(date +%s) + $2))
timeout=$3
shift 3
status=0
if [ $# -gt 0 ]; then
  (exec "$@")
  status=$?
fi
for tool in date grep sleep wget; do
  command -v $tool >/dev/null || { echo "cannot wait for the workers without $tool" >&2; exit 1; }
done
[ -n "$port" ] || port=$(echo "$` + metricsAddrVariable + `" | grep -o '[0-9]*$')
scrape() {
  wget -q -Y off -O - "http://127.0.0.1:$port/metrics" &
  reader=$!
  (trap 'kill -9 $!; wait; exit' TERM; sleep "$timeout" & wait $!; kill -9 $reader) >/dev/null &
  wait $reader && printf '\ncomplete\n'
  kill $!
  wait
}
doubts=0
while [ "$(date +%s)" -lt $deadline ]; do
  case $(scrape 2>/dev/null | grep -E '^(controller_runtime_active_workers|workqueue_depth)[{].*[}] [1-9]|^complete$') in
  complete)
    break;;
  *active_workers*)
    doubts=0
    sleep 0.2 || sleep 1;;
  *)
    doubts=$((doubts + 1))
    [ $doubts -lt 4 ] || break
    sleep 1;;
  esac
done
exit $status
`

// extendGracePeriod gives a pod the time that an action needs, unless it has more.
func extendGracePeriod(pod *corev1.PodSpec) {
	inherited := ptr.Deref(pod.TerminationGracePeriodSeconds, 0)
	pod.TerminationGracePeriodSeconds = new(max(inherited, minGracePeriod))
}

// waitBeforeStopping makes the controller finish its work before it gets SIGTERM. It comes
// after a pool's patch, which may bring a preStop hook or a grace period of its own.
func (m *Main) waitBeforeStopping(template *corev1.PodTemplateSpec) error {
	c := &template.Spec.Containers[0]
	grace := ptr.Deref(template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	limitProbeGracePeriod(c.LivenessProbe, grace)
	limitProbeGracePeriod(c.StartupProbe, grace)

	own := preStopOf(c)
	if countHandlers(own) > 1 {
		return errors.New("it gives the preStop hook two handlers: keep one")
	}
	if own != nil && m.shellOf(template) == shellAbsent {
		// The script cannot run there, and the user's hook can.
		return nil
	}

	original, _ := m.container()
	margin := min(shutdownTime, grace/2)
	wait := hook{
		port:          m.program.portForHook(c),
		limit:         grace - margin,
		scrapeTimeout: max(margin/3, 1),
		first:         asCommand(own, slices.Concat(c.Ports, original.Ports)),
	}
	if c.Lifecycle == nil {
		c.Lifecycle = &corev1.Lifecycle{}
	}
	c.Lifecycle.PreStop = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: wait.command()}}
	return nil
}

// hook holds the arguments of hookScript.
type hook struct {
	// port is that of the metrics, or "" if it is in metricsAddrVariable.
	port string
	// limit is the longest wait, and scrapeTimeout that for one scrape. Both are in seconds.
	limit, scrapeTimeout int64
	// first is the user's own hook.
	first []string
}

func (h hook) command() []string {
	limit := strconv.FormatInt(h.limit, 10)
	scrapeTimeout := strconv.FormatInt(h.scrapeTimeout, 10)
	command := []string{"sh", "-c", hookScript, hookName, h.port, limit, scrapeTimeout}
	return append(command, h.first...)
}

// portForHook returns the port of a shard's metrics. If the spec does not show it,
// portForHook returns "" and gives the container the address in a variable.
func (p *Program) portForHook(c *corev1.Container) string {
	line, _ := p.readCommandLine(c) // Clone wrote it.
	address := line.metricsAddr()
	if isDeferred(address) {
		c.Env = append(c.Env, corev1.EnvVar{Name: metricsAddrVariable, Value: escape(address)})
		return ""
	}
	_, port, _ := net.SplitHostPort(address)
	return port
}

// limitProbeGracePeriod keeps the hook, which also runs when a probe fails, from delaying the restart of a sick process.
func limitProbeGracePeriod(probe *corev1.Probe, podGrace int64) {
	if probe != nil && probe.TerminationGracePeriodSeconds == nil && podGrace > probeGracePeriod {
		probe.TerminationGracePeriodSeconds = new(int64(probeGracePeriod))
	}
}

// preStopOf returns a container's preStop hook, or nil if it has none that the kubelet would run.
func preStopOf(c *corev1.Container) *corev1.LifecycleHandler {
	if c.Lifecycle == nil || countHandlers(c.Lifecycle.PreStop) == 0 {
		return nil
	}
	return c.Lifecycle.PreStop
}

// hasOurHook reports whether a container's preStop hook is one that hook.command made.
func hasOurHook(c *corev1.Container) bool {
	handler := preStopOf(c)
	return handler != nil && handler.Exec != nil && slices.Contains(handler.Exec.Command, hookName)
}

func countHandlers(h *corev1.LifecycleHandler) int {
	if h == nil {
		return 0
	}
	count := 0
	for _, set := range []bool{h.Exec != nil, h.HTTPGet != nil, h.Sleep != nil} {
		if set {
			count++
		}
	}
	return count
}

// asCommand returns a command that does what the kubelet does for a hook.
func asCommand(h *corev1.LifecycleHandler, ports []corev1.ContainerPort) []string {
	switch {
	case h == nil:
		return nil
	case h.Exec != nil:
		return h.Exec.Command
	case h.HTTPGet != nil:
		return asWget(h.HTTPGet, ports)
	default:
		return []string{"sleep", strconv.FormatInt(h.Sleep.Seconds, 10)}
	}
}

// asWget follows the kubelet, which uses no proxy and verifies no certificate.
func asWget(get *corev1.HTTPGetAction, ports []corev1.ContainerPort) []string {
	target, err := url.Parse(get.Path)
	if err != nil {
		target = &url.URL{Path: get.Path}
	}
	target.Scheme = strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	target.Host = net.JoinHostPort(cmp.Or(get.Host, "127.0.0.1"), resolvePort(get.Port, ports))
	target.Path = cmp.Or(target.Path, "/")

	command := []string{"wget", "-q", "-Y", "off", "-O", "/dev/null"}
	if get.Scheme == corev1.URISchemeHTTPS {
		command = append(command, "--no-check-certificate")
	}
	for _, header := range get.HTTPHeaders {
		command = append(command, "--header", fmt.Sprintf("%s: %s", header.Name, header.Value))
	}
	return append(command, target.String())
}

func resolvePort(port intstr.IntOrString, ports []corev1.ContainerPort) string {
	for _, p := range ports {
		if port.Type == intstr.String && p.Name == port.StrVal {
			return strconv.Itoa(int(p.ContainerPort))
		}
	}
	return port.String()
}

// shell is what a manifest shows of whether an image has sh and wget.
type shell int

const (
	shellUnknown shell = iota
	shellPresent
	shellAbsent
)

// shellOf judges the image of a shard's template. A pool's annotation outranks the main controller's.
func (m *Main) shellOf(template *corev1.PodTemplateSpec) shell {
	declared := cmp.Or(template.Annotations[events.ShellAnnotation], m.Deployment.Spec.Template.Annotations[events.ShellAnnotation])
	image := template.Spec.Containers[0].Image
	switch {
	case declared == "true":
		return shellPresent
	case declared == "false", strings.Contains(image, "distroless"):
		return shellAbsent
	case strings.HasPrefix(image, "ghcr.io/fluxcd/"), strings.HasPrefix(strings.TrimPrefix(image, "docker.io/"), "fluxcd/"):
		return shellPresent
	default:
		return shellUnknown
	}
}

// LacksShell reports whether the shards' image is known to have no shell, so that they cannot wait before they stop.
func (t *Template) LacksShell() bool {
	return t != nil && t.main.shellOf(&t.first.Spec.Template) == shellAbsent
}

// Image returns the image of the shards' controller.
func (t *Template) Image() string {
	return t.shardContainer().Image
}

// preStop warns if the user's preStop hook needed no shell, and needs one in a shard whose image may have none.
func (c *comparison) preStop() {
	handler := preStopOf(c.copied)
	if handler == nil || handler.Exec == nil || c.shellOf(c.shard) != shellUnknown {
		return
	}
	first := usersCommand(handler.Exec.Command)
	if len(first) > 0 && !slices.Contains(shells, path.Base(first[0])) {
		c.found = append(c.found, c.program.Say.PreStopNeedsShell(c.Deployment, c.copied.Image))
	}
}

// usersCommand returns the user's own hook from a command that hook.command made.
func usersCommand(command []string) []string {
	ours := len(hook{}.command())
	return command[min(ours, len(command)):]
}
