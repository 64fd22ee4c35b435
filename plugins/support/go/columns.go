// From a Go type to the conversion of its values. Reflection is used to choose a conversion, and
// then only for maps and to allocate, since it is slow in WebAssembly.

package guest

import (
	"errors"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// column converts the values of one type.
type column struct {
	// The type as JSON, for the host.
	description string
	// Fills cells, which are zero, with a column of arguments.
	read func(from *reader, into cells)
	// Adds the buffers of a column of results to a writer.
	open func(to *writer) appender
}

// appender adds a value to its column, or panics with a misfit.
//
// A result is copied as soon as it is returned, since it may point into a state or a buffer that
// the next row will change.
type appender func(value unsafe.Pointer)

// misfit is a result that SQL cannot hold.
type misfit string

// cells are the places of some values: the items of a slice, or one field of each item.
type cells struct {
	first  unsafe.Pointer
	stride uintptr
	count  int
}

func (c cells) at(index int) unsafe.Pointer {
	return unsafe.Add(c.first, uintptr(index)*c.stride)
}

// readSlice reads count values into a new slice of their type.
func (c column) readSlice(from *reader, of reflect.Type, count int) (reflect.Value, cells) {
	slice := reflect.MakeSlice(reflect.SliceOf(of), count, count)
	into := cells{slice.UnsafePointer(), of.Size(), count}
	c.read(from, into)
	return slice, into
}

var numbers = map[reflect.Kind]column{
	reflect.Bool:    number[uint8, uint8](`"bool"`),
	reflect.Int8:    number[int8, int32](`"s8"`),
	reflect.Uint8:   number[uint8, int32](`"u8"`),
	reflect.Int16:   number[int16, int32](`"s16"`),
	reflect.Uint16:  number[uint16, int32](`"u16"`),
	reflect.Int32:   number[int32, int32](`"s32"`),
	reflect.Uint32:  number[uint32, int64](`"u32"`),
	reflect.Int:     number[int, int64](`"s64"`),
	reflect.Int64:   number[int64, int64](`"s64"`),
	reflect.Uint:    number[uint, uint64](`"u64"`),
	reflect.Uint64:  number[uint64, uint64](`"u64"`),
	reflect.Float32: number[float32, float32](`"f32"`),
	reflect.Float64: number[float64, float64](`"f64"`),
}

// scope is where a type is used.
type scope struct {
	// The types that it is a part of.
	within  []reflect.Type
	isState bool
}

func (s scope) column(of reflect.Type) (column, error) {
	if slices.Contains(s.within, of) {
		return column{}, unusableType(of, "contains itself")
	}
	s.within = append(slices.Clip(s.within), of)
	if number, found := numbers[of.Kind()]; found {
		return number, nil
	}
	switch kind := of.Kind(); {
	case kind == reflect.String:
		return stringColumn, nil
	case isTime(of):
		return timeColumn, nil
	case kind == reflect.Slice && of.Elem().Kind() == reflect.Uint8:
		return bytesColumn, nil
	case kind == reflect.Slice:
		return s.list(of.Elem())
	case kind == reflect.Pointer:
		return s.option(of.Elem())
	case kind == reflect.Map:
		return s.dictionary(of)
	case kind == reflect.Struct:
		return s.record(of)
	}
	return column{}, unusableType(of, "has no SQL form")
}

func isTime(of reflect.Type) bool {
	return of.ConvertibleTo(reflect.TypeFor[time.Time]())
}

func unusableType(of reflect.Type, why string) error {
	return errors.New("`" + typeName(of) + "`, which " + why)
}

// typeName leaves out the package of the author's own types, which the build has renamed.
func typeName(of reflect.Type) string {
	if of.PkgPath() == "main" {
		return of.Name()
	}
	return of.String()
}
