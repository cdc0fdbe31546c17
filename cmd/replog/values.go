package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/replog/replog"
)

// parsed is a flag whose text a function turns into a value.
type parsed[T any] struct {
	into       *T
	parse      func(string) (T, error)
	kind, text string
}

func (p *parsed[T]) Type() string   { return p.kind }
func (p *parsed[T]) String() string { return p.text }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.into, err = p.parse(strings.TrimSpace(text))
	return err
}

// value returns a flag that leaves *into alone unless it is given. kind names it in the help.
func value[T any](into *T, kind string, parse func(string) (T, error)) pflag.Value {
	return &parsed[T]{into: into, parse: parse, kind: kind}
}

// argument parses a positional argument.
func argument[T any](name, text string, parse func(string) (T, error)) (T, error) {
	v, err := parse(text)
	if err != nil {
		err = usagef("invalid %s %q: %w", name, text, err)
	}
	return v, err
}

// orWord has parse also take a word that stands for a special value.
func orWord[T any](word string, special T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		if strings.EqualFold(text, word) {
			return special, nil
		}
		v, err := parse(text)
		if err != nil {
			err = fmt.Errorf("%w, or %q", err, word)
		}
		return v, err
	}
}

func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		v, ok := choices[strings.ToLower(text)]
		if !ok {
			return v, fmt.Errorf("choose one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
		}
		return v, nil
	}
}

func listOf[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(text string) (items []T, _ error) {
		for part := range strings.SplitSeq(text, ",") {
			item, err := parse(strings.TrimSpace(part))
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
}

func pointerTo[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

func parseFrom[N ~int | ~int32 | ~int64](least N, text string) (N, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || int64(N(n)) != n || N(n) < least {
		return 0, fmt.Errorf("give a whole number from %d", least)
	}
	return N(n), nil
}

// Zero is refused where the library would take it for "the default".
func parseCount(text string) (int, error)            { return parseFrom(1, text) }
func parseNodeID(text string) (replog.NodeID, error) { return parseFrom[replog.NodeID](1, text) }
func parsePartition(text string) (int32, error)      { return parseFrom[int32](0, text) }
func parseOffset(text string) (int64, error)         { return parseFrom[int64](0, text) }

func parseAddr(text string) (string, error) {
	if _, port, err := net.SplitHostPort(text); err != nil || port == "" {
		return "", fmt.Errorf("%q is not HOST:PORT, such as %s", text, defaultAddr)
	}
	return text, nil
}

func parsePattern(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, errors.New("give a regular expression, such as '^orders$', or '.*' for all")
	}
	return regexp.Compile(text)
}

func parseVoters(text string) (map[replog.NodeID]string, error) {
	voters := map[replog.NodeID]string{}
	for part := range strings.SplitSeq(text, ",") {
		number, addr, _ := strings.Cut(strings.TrimSpace(part), "=")
		id, err := parseNodeID(number)
		if err != nil {
			return nil, fmt.Errorf("%q is not ID=HOST:PORT with an ID from 1", part)
		}
		if _, twice := voters[id]; twice {
			return nil, fmt.Errorf("node %d is listed twice", id)
		}
		if voters[id], err = parseAddr(addr); err != nil {
			return nil, err
		}
	}
	return voters, nil
}

const day = 24 * time.Hour

// parseDuration is time.ParseDuration for positive times, with days.
func parseDuration(text string) (time.Duration, error) {
	var total time.Duration
	if number, rest, found := strings.Cut(text, "d"); found {
		if days, err := strconv.ParseFloat(number, 64); err == nil && days > 0 && days <= float64(math.MaxInt64/day) {
			total, text = time.Duration(days*float64(day)), "+"+cmp.Or(rest, "0")
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || total+d <= 0 {
		return 0, errors.New("give a positive time such as 500ms, 30s, 12h or 7d")
	}
	return total + d, nil
}

// durationText is what parseDuration reads. A negative time gives the word.
func durationText(d time.Duration, word string) string {
	switch {
	case d < 0:
		return word
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return d.String()
}

type sizeUnit struct {
	name  string
	bytes int64
}

func binaryUnits() []sizeUnit {
	return []sizeUnit{{"TiB", 1 << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}}
}

func parseSize(text string) (int64, error) {
	if parts := regexp.MustCompile(`^([0-9.]+) ?([A-Za-z]*)$`).FindStringSubmatch(text); parts != nil {
		n, err := strconv.ParseFloat(parts[1], 64)
		for _, u := range append(binaryUnits(), []sizeUnit{{"TB", 1e12}, {"GB", 1e9}, {"MB", 1e6}, {"KB", 1e3}, {"B", 1}, {"", 1}}...) {
			if size := n * float64(u.bytes); err == nil && strings.EqualFold(parts[2], u.name) && size >= 1 && size < math.MaxInt64 {
				return int64(size), nil
			}
		}
	}
	return 0, errors.New("give a positive size such as 4096, 64KiB, 10MB or 1GiB")
}

// parseRate reads bytes per second.
func parseRate(text string) (int64, error) { return parseSize(strings.TrimSuffix(text, "/s")) }

// sizeText is what parseSize reads, exactly.
func sizeText(bytes int64) string {
	if bytes == replog.Unlimited {
		return "unlimited"
	}
	for _, u := range binaryUnits() {
		if bytes%u.bytes == 0 {
			return fmt.Sprintf("%d%s", bytes/u.bytes, u.name)
		}
	}
	return strconv.FormatInt(bytes, 10)
}

// parseSeparator takes \t for a tab, which is hard to type.
func parseSeparator(text string) []byte { return []byte(strings.ReplaceAll(text, `\t`, "\t")) }
