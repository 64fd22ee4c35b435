// Converts the types that have no parts.

package guest

import (
	"math/bits"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

type numeric interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int | uint | int64 | uint64 | float32 | float64
}

// number converts a Go that crosses as a Wire. The host has checked that arguments are in range.
func number[Go, Wire numeric](description string) column {
	return column{
		description: description,
		read: func(from *reader, into cells) {
			for index, value := range nextData[Wire](from) {
				*(*Go)(into.at(index)) = Go(value)
			}
		},
		open: func(to *writer) appender {
			data := to.add(buffer{})
			return func(value unsafe.Pointer) { put(data, Wire(*(*Go)(value))) }
		},
	}
}

var timeColumn = column{
	description: `"timestamp"`,
	read: func(from *reader, into cells) {
		for index, micros := range nextData[int64](from) {
			*(*time.Time)(into.at(index)) = time.UnixMicro(micros).UTC()
		}
	},
	open: func(to *writer) appender {
		data := to.add(buffer{})
		return func(value unsafe.Pointer) {
			moment := (*time.Time)(value)
			micros := moment.UnixMicro()
			if time.UnixMicro(micros).Unix() != moment.Unix() {
				panic(misfit("a time that is out of range for TIMESTAMP"))
			}
			put(data, micros)
		}
	},
}

var bytesColumn = column{
	description: `"bytes"`,
	read: func(from *reader, into cells) {
		lengths := nextData[uint32](from)
		rest := nextData[byte](from)
		for index, length := range lengths {
			// Without room to spare, so that an append cannot reach the next row.
			*(*[]byte)(into.at(index)), rest = rest[:length:length], rest[length:]
		}
	},
	open: func(to *writer) appender {
		lengths, data := to.add(buffer{}), to.add(buffer{})
		return func(value unsafe.Pointer) {
			put(lengths, uint32(len(*(*[]byte)(value))))
			data.bytes = append(data.bytes, *(*[]byte)(value)...)
		}
	},
}

var stringColumn = column{
	description: `"string"`,
	read: func(from *reader, into cells) {
		text, innerNuls := from.nextText(), nextData[uint32](from)
		rest := unsafe.String(unsafe.SliceData(text), len(text))
		for index := range into.count {
			end := indexNul(rest)
			if len(innerNuls) > 0 {
				for range innerNuls[index] {
					end += 1 + indexNul(rest[end+1:])
				}
			}
			*(*string)(into.at(index)), rest = rest[:end], rest[end+1:]
		}
	},
	open: func(to *writer) appender {
		text, innerNuls := to.add(buffer{isText: true}), to.add(buffer{isOptional: true})
		return func(pointer unsafe.Pointer) {
			value, nuls := *(*string)(pointer), 0
			if !isPlainASCII(value) {
				if !utf8.ValidString(value) {
					panic(misfit("a string that is not valid UTF-8"))
				}
				nuls = strings.Count(value, "\x00")
				innerNuls.isNeeded = innerNuls.isNeeded || nuls > 0
			}
			put(innerNuls, uint32(nuls))
			text.bytes = append(append(text.bytes, value...), 0)
		}
	},
}

// In WebAssembly the standard library searches byte by byte. What follows takes eight at a time.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

func wordAt(text string, index int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), index))
}

// indexNul finds the first NUL, which must be there.
func indexNul(text string) int {
	index := 0
	for ; index+8 <= len(text); index += 8 {
		word := wordAt(text, index)
		if nuls := (word - lowBits) &^ word & highBits; nuls != 0 {
			return index + bits.TrailingZeros64(nuls)/8
		}
	}
	return index + strings.IndexByte(text[index:], 0)
}

// isPlainASCII says whether each byte is from 1 to 127.
func isPlainASCII(text string) bool {
	var seen uint64
	if len(text) < 8 {
		for _, character := range []byte(text) {
			seen |= uint64(character | (character - 1))
		}
		return seen&highBits == 0
	}
	for index := 0; index < len(text)-8; index += 8 {
		word := wordAt(text, index)
		seen |= word | (word - lowBits)
	}
	last := wordAt(text, len(text)-8)
	return (seen|last|(last-lowBits))&highBits == 0
}
