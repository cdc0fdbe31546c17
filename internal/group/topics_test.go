package group

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func TestMemberForgetsWhatItReadOfTopicsThatAreGone(t *testing.T) {
	m := &Member{
		cfg:  Config{Topics: []string{"named"}, Pattern: regexp.MustCompile("^job-")},
		past: map[replica.TopicPartition]formerHoldings{{Topic: "named"}: {}, {Topic: "job-1"}: {}, {Topic: "job-2"}: {}},
	}
	m.subscribe([]*replica.Topic{{Name: "job-2"}})
	require.Equal(t, map[replica.TopicPartition]formerHoldings{{Topic: "named"}: {}, {Topic: "job-2"}: {}}, m.past)
}
