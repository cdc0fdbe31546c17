package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// errOutputClosed means that the reader has had enough, as head does. It is no failure.
var errOutputClosed = errors.New("standard output was closed")

// stream is standard output or standard error.
type stream struct {
	io.Writer
	// columns returns the width. It is nil unless the stream is a terminal.
	columns func() int
}

func newStream(f *os.File) stream {
	fd := int(f.Fd())
	if !term.IsTerminal(fd) {
		return stream{Writer: f}
	}
	return stream{f, func() int {
		if width, _, err := term.GetSize(fd); err == nil && width > 0 {
			return width
		}
		return 80
	}}
}

func (s stream) terminal() bool { return s.columns != nil }

func (s stream) Write(p []byte) (int, error) {
	n, err := s.Writer.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		err = errOutputClosed
	}
	return n, err
}

// harmless reports whether a terminal only shows r. The joiners are part of ordinary writing, unlike
// the other invisible characters, which can reorder or hide text.
func harmless(r rune) bool { return unicode.IsGraphic(r) || r == '\u200c' || r == '\u200d' }

// appendEscaped appends text, with control codes and invalid UTF-8 spelt as in Go.
func appendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if harmless(r) && (r != utf8.RuneError || size > 1) {
			dst = append(dst, text[:size]...)
		} else {
			quoted := strconv.Quote(string(text[:size]))
			dst = append(dst, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
	}
	return dst
}

func escape(text string) string { return string(appendEscaped(nil, []byte(text))) }

// escapeJSON spells out the control codes that encoding/json leaves in strings.
func escapeJSON(encoded []byte) []byte {
	suspect := func(r rune) bool { return r > '~' && !harmless(r) }
	if !bytes.ContainsFunc(encoded, suspect) {
		return encoded
	}
	var out []byte
	for _, r := range string(encoded) {
		if !suspect(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// escapedLines escapes what a logger writes, which is one line at a time.
type escapedLines struct{ w io.Writer }

func (e escapedLines) Write(line []byte) (int, error) {
	_, err := e.w.Write(append(appendEscaped(nil, bytes.TrimSuffix(line, []byte("\n"))), '\n'))
	return len(line), err
}
