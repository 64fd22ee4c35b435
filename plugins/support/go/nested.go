// Converts pointers, slices, maps and structs.

package guest

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	first            unsafe.Pointer
	length, capacity int
}

func (s scope) option(of reflect.Type) (column, error) {
	inner, err := s.column(of)
	return column{
		description: `{"option":` + inner.description + `}`,
		read: func(from *reader, into cells) {
			isPresent := nextData[byte](from)
			_, values := inner.readSlice(from, of, into.count-bytes.Count(isPresent, []byte{0}))
			next := 0
			for index := range into.count {
				if len(isPresent) == 0 || isPresent[index] != 0 {
					*(*unsafe.Pointer)(into.at(index)) = values.at(next)
					next++
				}
			}
		},
		open: func(to *writer) appender {
			isPresent := to.add(buffer{isOptional: true})
			appendValue := inner.open(to)
			return func(pointer unsafe.Pointer) {
				value := *(*unsafe.Pointer)(pointer)
				put(isPresent, value != nil)
				if value == nil {
					isPresent.isNeeded = true
				} else {
					appendValue(value)
				}
			}
		},
	}, err
}

func (s scope) list(of reflect.Type) (column, error) {
	item, err := s.column(of)
	stride := of.Size()
	return column{
		description: `{"list":` + item.description + `}`,
		read: func(from *reader, into cells) {
			lengths := nextData[uint32](from)
			_, items := item.readSlice(from, of, total(lengths))
			next := 0
			for index, length := range lengths {
				// An empty slice is nil, since a pointer past the last item would mislead the collector.
				if length := int(length); length > 0 {
					*(*sliceHeader)(into.at(index)) = sliceHeader{items.at(next), length, length}
					next += length
				}
			}
		},
		open: func(to *writer) appender {
			lengths := to.add(buffer{})
			appendItem := item.open(to)
			return func(value unsafe.Pointer) {
				slice := (*sliceHeader)(value)
				put(lengths, uint32(slice.length))
				for index := range slice.length {
					appendItem(cells{first: slice.first, stride: stride}.at(index))
				}
			}
		},
	}, err
}

func (s scope) dictionary(of reflect.Type) (column, error) {
	key, keyErr := s.column(of.Key())
	value, valueErr := s.column(of.Elem())
	compare := ordering(of.Key())
	if compare == nil {
		return column{}, unusableType(of, "has keys that are neither strings nor integers")
	}
	return column{
		description: `{"map":[` + key.description + `,` + value.description + `]}`,
		read: func(from *reader, into cells) {
			lengths := nextData[uint32](from)
			keys, _ := key.readSlice(from, of.Key(), total(lengths))
			values, _ := value.readSlice(from, of.Elem(), keys.Len())
			next := 0
			for index, length := range lengths {
				entries := reflect.MakeMapWithSize(of, int(length))
				for range length {
					entries.SetMapIndex(keys.Index(next), values.Index(next))
					next++
				}
				reflect.NewAt(of, into.at(index)).Elem().Set(entries)
			}
		},
		open: func(to *writer) appender {
			lengths := to.add(buffer{})
			appendKey, appendValue := key.open(to), value.open(to)
			// What a map holds has no address, so it is copied to these.
			keyCell, valueCell := reflect.New(of.Key()), reflect.New(of.Elem())
			return func(pointer unsafe.Pointer) {
				entries := reflect.NewAt(of, pointer).Elem()
				// Go's own order is random, and a record that is replayed must give the same result.
				keys := entries.MapKeys()
				slices.SortFunc(keys, compare)
				put(lengths, uint32(len(keys)))
				for _, key := range keys {
					keyCell.Elem().Set(key)
					valueCell.Elem().Set(entries.MapIndex(key))
					appendKey(keyCell.UnsafePointer())
					appendValue(valueCell.UnsafePointer())
				}
			}
		},
	}, cmp.Or(keyErr, valueErr)
}

func ordering(of reflect.Type) func(a, b reflect.Value) int {
	switch zero := reflect.Zero(of); {
	case zero.Kind() == reflect.String:
		return func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) }
	case zero.CanInt():
		return func(a, b reflect.Value) int { return cmp.Compare(a.Int(), b.Int()) }
	case zero.CanUint():
		return func(a, b reflect.Value) int { return cmp.Compare(a.Uint(), b.Uint()) }
	}
	return nil
}

func total(lengths []uint32) (sum int) {
	for _, length := range lengths {
		sum += int(length)
	}
	return sum
}

type field struct {
	column
	name   string
	offset uintptr
}

func (s scope) record(of reflect.Type) (column, error) {
	fields, err := s.fields(of, 0)
	if err == nil && len(fields) == 0 {
		err = unusableType(of, "has no exported field")
	}
	return column{
		description: `{"record":` + describeFields(fields) + `}`,
		read: func(from *reader, into cells) {
			for _, field := range fields {
				part := into
				if part.count > 0 {
					part.first = unsafe.Add(into.first, field.offset)
				}
				field.read(from, part)
			}
		},
		open: func(to *writer) appender {
			appenders := make([]appender, len(fields))
			for index, field := range fields {
				appenders[index] = field.open(to)
			}
			return func(value unsafe.Pointer) {
				for index, appendField := range appenders {
					appendField(unsafe.Add(value, fields[index].offset))
				}
			}
		},
	}, err
}

// fields has those of an embedded struct in its place, as encoding/json does.
func (s scope) fields(of reflect.Type, offset uintptr) (fields []field, err error) {
	for index := range of.NumField() {
		declared, more := of.Field(index), []field(nil)
		switch {
		case declared.Anonymous && declared.Type.Kind() == reflect.Struct && !isTime(declared.Type):
			more, err = s.fields(declared.Type, offset+declared.Offset)
		case declared.IsExported():
			more = []field{{name: declared.Name, offset: offset + declared.Offset}}
			more[0].column, err = s.column(declared.Type)
		case s.isState:
			err = unusableType(of, "would lose its unexported field `"+declared.Name+"`")
		}
		if err != nil {
			return nil, err
		}
		fields = append(fields, more...)
	}
	return fields, nil
}

func describeFields(fields []field) string {
	pairs := make([]string, len(fields))
	for index, field := range fields {
		pairs[index] = `[` + quote(field.name) + `,` + field.description + `]`
	}
	return `[` + strings.Join(pairs, `,`) + `]`
}
