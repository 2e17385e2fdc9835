package cli

import (
	"cmp"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"flux-sharder/internal/config"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/version"
)

// libraryLogs guards the loggers that libraries keep for the whole process, and read without a lock.
var libraryLogs sync.Once

// runOptions are the flags of run.
type runOptions struct {
	settings    *config.Flags
	serving     kube.ManagerOptions
	logLevel    string
	logEncoding string
}

func (a *app) runCommand() *cobra.Command {
	opts := runOptions{settings: a.settingsFlags()}
	cmd := &cobra.Command{
		Use:   "run --shards=N",
		Short: "Run the operator",
		Long: `Run the operator: keep N copies of Flux's helm-controller, of its
kustomize-controller or of both, and spread the objects over them. An object moves
only between its actions. A kind without a count is neither watched nor touched.

Run one for a cluster. Without leader election it changes nothing while an
operator with it runs, as an installed one does.`,
		Example: `  # Four shards, one namespace's releases always together
  flux-sharder run --shards=4

  # And two shards of kustomize-controller
  flux-sharder run --shards=4 --kustomize-shards=2

  # Hand every release back to the main controller and remove the shards
  flux-sharder run --shards=0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runOperator(cmd, opts) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.AddFlagSet(opts.settings.Set())
	f.StringVar(&opts.serving.MetricsAddr, "metrics-addr", ":8080", "address of the metrics endpoint; 0 turns it off")
	f.StringVar(&opts.serving.HealthAddr, "health-addr", ":9440", "address of /healthz and /readyz; 0 turns them off")
	f.StringVar(&opts.serving.PprofAddr, "pprof-addr", "0",
		"address of Go's /debug/pprof/, which has no authentication; 0 turns it off")
	f.BoolVar(&opts.serving.LeaderElection, "enable-leader-election", false, "elect one replica to work, so that several can run")
	f.StringVar(&opts.logLevel, "log-level", "info", "trace, debug, info or error")
	f.StringVar(&opts.logEncoding, "log-encoding", "json", "json or console")
	cozystack.AcceptFlags(f)
	return cmd
}

func (a *app) runOperator(cmd *cobra.Command, opts runOptions) error {
	cfg, err := loadGiven(opts.settings, cmp.Or(a.flags.namespace(), ownNamespace(), config.DefaultNamespace))
	if err != nil {
		return err
	}
	sharded, err := cfg.Sharded()
	if err != nil {
		return withExitCode(exitUsage, err)
	}
	if err := checkAddrs(opts.serving); err != nil {
		return err
	}
	log, err := newLogger(a.ErrOut, opts.logLevel, opts.logEncoding)
	if err != nil {
		return err
	}
	client, err := a.connect()
	if err != nil {
		return err
	}
	libraryLogs.Do(func() {
		ctrllog.SetLogger(log)
		klog.SetLogger(log)
	})
	client.Namespace = cfg.Namespace
	client.NoPortForward = true
	opts.serving.Log = log
	logStart(log, cfg)
	for _, warning := range cozystack.IgnoredFlags(cmd.Flags()) {
		log.Info(warning, "warning", true)
	}
	op := &operator{app: a, client: client, options: opts.serving, config: cfg, sharded: sharded}
	return op.serve(cmd.Context())
}

func logStart(log logr.Logger, cfg *config.Config) {
	values := []any{"version", version.String(), "namespace", cfg.Namespace}
	for _, k := range cfg.Kinds {
		// The key is the name of the kind's count flag in camel case.
		key := strings.Replace(k.Kind.Say.Flag("shards"), "-shards", "Shards", 1)
		values = append(values, key, k.CountFlag)
	}
	log.Info("starting", values...)
}

func checkAddrs(serving kube.ManagerOptions) error {
	return errors.Join(
		checkAddr("metrics-addr", serving.MetricsAddr, ":8080"),
		checkAddr("health-addr", serving.HealthAddr, ":9440"),
		checkAddr("pprof-addr", serving.PprofAddr, "127.0.0.1:6060"),
	)
}

func checkAddr(flag, addr, example string) error {
	if addr == "0" {
		return nil
	}
	_, port, _ := net.SplitHostPort(addr)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return usagef("--%s=%q is not an address to listen on: give one such as %s, or 0 for none", flag, addr, example)
	}
	return nil
}

var logLevels = map[string]zapcore.Level{
	"trace": zapcore.DebugLevel - 1,
	"debug": zapcore.DebugLevel,
	"info":  zapcore.InfoLevel,
	"error": zapcore.ErrorLevel,
}

func newLogger(out io.Writer, level, encoding string) (logr.Logger, error) {
	threshold, ok := logLevels[cozystack.LevelName(level)]
	if !ok {
		return logr.Logger{}, usagef("--log-level=%q is not a level: use trace, debug, info or error", level)
	}
	isoTime := func(c *zapcore.EncoderConfig) { c.EncodeTime = zapcore.ISO8601TimeEncoder }
	var encoder zap.Opts
	switch encoding {
	case "json":
		encoder = zap.JSONEncoder(isoTime)
	case "console":
		encoder = zap.ConsoleEncoder(isoTime)
	default:
		return logr.Logger{}, usagef("--log-encoding=%q is not an encoding: use json or console", encoding)
	}
	return zap.New(zap.WriteTo(out), zap.Level(threshold), encoder, zap.StacktraceLevel(zapcore.PanicLevel)), nil
}
