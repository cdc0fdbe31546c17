package main

import (
	"bytes"
	"time"
	"unicode/utf8"

	"github.com/replog/replog"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// recordJSON is a record in JSON. Bytes that are not UTF-8 go in the field that ends in _base64,
// and the plain one is then left out.
type recordJSON struct {
	Topic     string `json:"topic,omitempty"`
	Partition *int32 `json:"partition,omitempty"`
	Offset    int64  `json:"offset"`
	Time      string `json:"time"`
	pairJSON
	Headers []pairJSON `json:"headers,omitempty"`
}

// pairJSON has pointers to pointers, since a field may be absent, null or a string.
type pairJSON struct {
	Key         **string `json:"key,omitempty"`
	KeyBase64   []byte   `json:"key_base64,omitempty"`
	Value       **string `json:"value,omitempty"`
	ValueBase64 []byte   `json:"value_base64,omitempty"`
}

func newPairJSON(key, value []byte) (p pairJSON) {
	p.Key, p.KeyBase64 = textOrBinary(key)
	p.Value, p.ValueBase64 = textOrBinary(value)
	return p
}

func textOrBinary(data []byte) (text **string, binary []byte) {
	switch {
	case data == nil:
		return new(*string), nil
	case utf8.Valid(data):
		return new(new(string(data))), nil
	}
	return nil, data
}

func newRecordJSON(offset int64, t time.Time, key, value []byte, headers []replog.Header) recordJSON {
	r := recordJSON{Offset: offset, Time: t.UTC().Format(timeLayout), pairJSON: newPairJSON(key, value)}
	for _, h := range headers {
		r.Headers = append(r.Headers, newPairJSON([]byte(h.Key), h.Value))
	}
	return r
}

// recordFormat says how consume writes a record.
type recordFormat struct {
	json, escaped bool
	separator     []byte // if there is one, the key comes first
}

func (f recordFormat) append(out *bytes.Buffer, r replog.Record) error {
	if f.json {
		encoded := newRecordJSON(r.Offset, r.Time, r.Key, r.Value, r.Headers)
		encoded.Topic, encoded.Partition = r.Topic, new(r.Partition)
		return appendJSON(out, encoded, "")
	}
	if len(f.separator) > 0 {
		f.appendBytes(out, r.Key)
		out.Write(f.separator)
	}
	f.appendBytes(out, r.Value)
	return out.WriteByte('\n')
}

func (f recordFormat) appendBytes(out *bytes.Buffer, data []byte) {
	if f.escaped {
		data = appendEscaped(out.AvailableBuffer(), data)
	}
	out.Write(data)
}
