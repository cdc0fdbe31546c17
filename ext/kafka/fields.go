package kafka

import "github.com/replog/replog"

// text reads a nullable string.
func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// nullable returns null for an empty string.
func nullable(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func brokerIDs(nodes []replog.NodeID) []int32 { return convert[int32](nodes) }

func nodeIDs(brokers []int32) []replog.NodeID { return convert[replog.NodeID](brokers) }

func convert[To, From ~int32](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}

// distinct returns items without those that repeat an earlier one's key. A request could otherwise
// have a large answer made many times over.
func distinct[T any, K comparable](items []T, key func(T) K) (first []T) {
	seen := make(map[K]bool, len(items))
	for _, item := range items {
		if k := key(item); !seen[k] {
			first, seen[k] = append(first, item), true
		}
	}
	return first
}

func itself(s string) string { return s }
