package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// scaleShards is the count with one pool, and poolShards that of each pool if there are more.
	scaleShards, poolShards = 8, 2
	poolLabel               = "example.com/pool"
)

// pools is a number of pools to which the tenants are dealt in turn. Pool 0 is the default one.
type pools int

func poolName(pool int) string { return fmt.Sprintf("pool%d", pool) }

// keysOf returns the keys of the pool that a tenant belongs to.
func (p pools) keysOf(tenant int) []string {
	if p == 1 {
		return shardKeys(scaleShards)
	}
	keys := shardKeys(poolShards)
	if pool := tenant % int(p); pool > 0 {
		for i := range keys {
			keys[i] = poolName(pool) + "-" + keys[i]
		}
	}
	return keys
}

func (p pools) keys() (all []string) {
	for pool := range int(p) {
		all = append(all, p.keysOf(pool)...)
	}
	return all
}

// flags returns the operator's flags, and writes the file of pools into dir if there is need of one.
func (p pools) flags(dir string) ([]string, error) {
	flags := []string{fmt.Sprintf("--shards=%d", len(p.keysOf(0)))}
	if p == 1 {
		return flags, nil
	}
	file, text := filepath.Join(dir, "pools.yaml"), []byte("pools:\n")
	for pool := 1; pool < int(p); pool++ {
		text = fmt.Appendf(text, "- {name: %[1]s, shards: %[2]d, namespaceSelector: %[3]s=%[1]s}\n", poolName(pool), poolShards, poolLabel)
	}
	return append(flags, "--pools="+file), os.WriteFile(file, text, 0o600)
}

// tenantOf returns the number in the name of a tenant's namespace.
func tenantOf(namespace string) int {
	tenant, _ := strconv.Atoi(strings.TrimPrefix(namespace, "tenant-"))
	return tenant
}

// labelTenants creates the namespaces that the named pools select.
func (s *scaleRun) labelTenants(ctx context.Context) error {
	for tenant := range s.size / perTenant {
		if pool := tenant % int(s.pools); pool > 0 {
			labelled := metav1.ObjectMeta{Name: tenantNamespace(tenant), Labels: map[string]string{poolLabel: poolName(pool)}}
			if err := s.api.Create(ctx, &corev1.Namespace{ObjectMeta: labelled}); err != nil {
				return err
			}
		}
	}
	return nil
}

// reportStrays shows that the placement which was timed is the one that the pools ask for.
func (s *scaleRun) reportStrays() {
	var strays []string
	for _, name := range s.names {
		namespace, _, _ := strings.Cut(name, "/")
		if key := s.keys.sighting(name).key; !slices.Contains(s.pools.keysOf(tenantOf(namespace)), key) {
			strays = append(strays, name+" on "+key)
		}
	}
	s.report.add(noneOf("releases outside their pool", strays))
}
