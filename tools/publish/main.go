// Command publish makes the image, the chart and install.yaml of one version, and pushes the first two to a registry.
// It needs Go, helm and kubectl, and no container engine. make push and GoReleaser both run it.
//
//	publish -registry=registry.example/team pack push
//
// The step pack fills bin/release, and reaches no registry. The step push sends what is in that directory, and prints
// the OCIRepository and the HelmRelease that install it. Both must run in the root of this repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"flux-sharder/internal/version"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "publish:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	r := release{config: "config", dir: "bin/release"}
	flag.StringVar(&r.registry, "registry", "", "the registry and the path below which the image and the chart go")
	flag.StringVar(&r.version, "version", version.String(), "the version of the binary, the image and the chart")
	flag.BoolVar(&r.plainHTTP, "plain-http", false, "allow a registry that has no TLS")
	architectures := flag.String("architectures", "amd64 arm64", "the image's architectures, with spaces between them")
	flag.Parse()

	r.registry = strings.TrimSuffix(r.registry, "/")
	r.version = strings.TrimPrefix(r.version, "v")
	if err := r.validate(); err != nil {
		return err
	}
	if flag.NArg() == 0 {
		return errors.New("name the steps to take: pack, push or both")
	}
	for _, step := range flag.Args() {
		var err error
		switch step {
		case "pack":
			err = r.buildAndPack(ctx, strings.Fields(*architectures))
		case "push":
			err = r.push(ctx, os.Stdout)
		default:
			err = fmt.Errorf("there is no step %q: name pack, push or both", step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
