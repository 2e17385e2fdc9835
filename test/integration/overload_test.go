package integration_test

import (
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

const tightLevel = "tight"

// limitToOneSeat makes the API server refuse the operator's requests while it serves another of them.
func limitToOneSeat(t *testing.T, l *lab.Lab) {
	t.Helper()
	name, all := metav1.ObjectMeta{Name: tightLevel}, []string{"*"}
	l.Create(&flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: name, Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
		Type: flowcontrolv1.PriorityLevelEnablementLimited,
		Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: new(int32(1)), BorrowingLimitPercent: new(int32(0)),
			LimitResponse: flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
		},
	}})
	l.Create(&flowcontrolv1.FlowSchema{ObjectMeta: name, Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: tightLevel},
		MatchingPrecedence:         100,
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects: []flowcontrolv1.Subject{{
				Kind:           flowcontrolv1.SubjectKindServiceAccount,
				ServiceAccount: &flowcontrolv1.ServiceAccountSubject{Namespace: l.Namespace, Name: fixture.ServiceAccount},
			}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{{Verbs: all, APIGroups: all, Resources: all, Namespaces: all, ClusterScope: true}},
		}},
	}})
	l.Eventually("the limit is one seat", func() bool { return tightLevelMetric(t, l, "current_limit_seats") == 1 })
}

func tightLevelMetric(t *testing.T, l *lab.Lab, name string) int {
	t.Helper()
	value, err := l.Cluster.Metric(t.Context(), "apiserver_flowcontrol_"+name, `priority_level="`+tightLevel+`"`)
	l.Must(err)
	return int(value)
}

func TestOverloadedAPIServerGetsFewRequestsThatItMustRefuse(t *testing.T) {
	t.Parallel()
	// With so few seats in all, one share of them is a single seat.
	l := lab.New(t, lab.LeasesOnly(), lab.APIServerFlags("--max-requests-inflight=100", "--max-mutating-requests-inflight=50"))
	l.StartShards(2).Stop()
	releases := len(l.Fleet(20, 10))
	limitToOneSeat(t, l)

	l.Operator("--shards=2")
	l.Eventually("every release is placed", func() bool { return l.Spread()[""] == 0 })

	refused, labelWrites := tightLevelMetric(t, l, "rejected_requests_total"), l.Writes()["helmreleases"]
	t.Logf("%d releases took %d label writes; %d requests of any kind got a 429", releases, labelWrites, refused)
	if refused == 0 || labelWrites <= releases {
		t.Error("no label write was refused, so the limit was not tested")
	}
	if most := releases / 5; labelWrites-releases > most {
		t.Errorf("%d label writes were refused, want at most %d", labelWrites-releases, most)
	}
	// The lists and access checks of the operator's start compete for the seat too.
	if most := releases / 2; refused > most {
		t.Errorf("%d requests were refused, want at most %d", refused, most)
	}
}
