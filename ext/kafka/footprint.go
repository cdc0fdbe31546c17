package kafka

import (
	"reflect"
)

// footprint says how much memory a decoded message stands for.
type footprint struct {
	entries int // elements of its arrays, and its unknown tagged fields
	bytes   int // of its strings and byte strings
}

// message is a request or a response.
type message interface{ Key() int16 }

func footprintOf(m message) (f footprint) {
	f.add(reflect.ValueOf(m))
	return f
}

func (f *footprint) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		f.add(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			f.add(v.Field(i))
		}
	case reflect.String:
		f.bytes += v.Len()
	case reflect.Map:
		f.entries += v.Len()
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			f.bytes += v.Len()
			return
		}
		f.entries += v.Len()
		for i := range v.Len() {
			f.add(v.Index(i))
		}
	}
}
