package prometheus

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// labelText percent-encodes what is not UTF-8, control characters, and the percent sign itself. No
// two names give the same text, since one repeated series would fail the whole scrape.
func labelText(name string) string {
	var text strings.Builder
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 || r == '%' || unicode.IsControl(r) {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&text, "%%%02X", b)
			}
		} else {
			text.WriteRune(r)
		}
		name = name[size:]
	}
	return text.String()
}
