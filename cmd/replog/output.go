package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/replog/replog"
)

// page is a result as people read it. All text that goes in is escaped.
type page struct{ cells *tabwriter.Writer }

// row adds a line of cells, which line up with those of the rows around it.
func (p page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(escape(cellText(cell)), "-")
	}
	_, _ = fmt.Fprintln(p.cells, strings.Join(texts, "\t")) // It writes to memory.
}

// linef adds a line that is no part of a table.
func (p page) linef(format string, args ...any) {
	_, _ = fmt.Fprintln(p.cells, escape(fmt.Sprintf(format, args...))) // It writes to memory.
}

func cellText(cell any) string {
	switch v := cell.(type) {
	case bool:
		if v {
			return "yes"
		}
		return "no"
	case replog.NodeID:
		if v < 1 {
			return "none"
		}
	case []replog.NodeID:
		ids := make([]string, len(v))
		for i, id := range v {
			ids[i] = strconv.Itoa(int(id))
		}
		return strings.Join(ids, ",")
	case []string:
		return strings.Join(v, ",")
	case *int64:
		if v == nil {
			return ""
		}
		cell = *v
	}
	return fmt.Sprint(cell)
}

// print writes result as JSON if that was asked for, and otherwise what render makes of it.
func (a *app) print(result any, render func(page)) error {
	var out bytes.Buffer
	if a.json {
		if err := appendJSON(&out, result, "  "); err != nil {
			return err
		}
	} else {
		p := page{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
		render(p)
		_ = p.cells.Flush() // It writes to memory.
	}
	_, err := a.stdout.Write(out.Bytes())
	return err
}

// fields is a result that is too small for a type of its own.
type fields map[string]any

// printf is print for a result that is one sentence.
func (a *app) printf(result any, format string, args ...any) error {
	return a.print(result, func(p page) { p.linef(format, args...) })
}

// appendJSON adds v and a newline. With no indent, v takes one line.
func appendJSON(out *bytes.Buffer, v any, indent string) error {
	start := out.Len()
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	escaped := escapeJSON(out.Bytes()[start:])
	out.Truncate(start)
	out.Write(escaped)
	return nil
}

// list makes an empty slice [] in JSON, not null.
func list[T any](items []T) []T { return append([]T{}, items...) }

// known makes the library's -1 null in JSON, and a dash in a table.
func known(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// roughSize rounds, for text that is only read.
func roughSize(bytes int64) string {
	for _, u := range binaryUnits() {
		if bytes >= u.bytes {
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(u.bytes), u.name)
		}
	}
	return fmt.Sprintf("%d B", bytes)
}
