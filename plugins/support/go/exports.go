// Package guest runs around the functions of a source plugin. It exports the interface of
// wit/described.wit, in the canonical ABI of the component model.
package guest

import (
	"runtime"
	"unsafe"
)

// span is a list or a string, as the host sees it.
type span struct{ address, length uint32 }

type failedRow struct {
	row    uint32
	reason span
}

var (
	// The `ok` of a `result` with up to three spans, which the host reads after a call returns.
	returned struct {
		isError uint32
		spans   [3]span
	}
	// What those spans point to, since the collector does not follow them.
	lent runtime.Pinner
)

//go:wasmexport wasmhost:plugin/described@0.1.0#start
func exportStart() unsafe.Pointer {
	begin()
	returned.spans[0] = lend([]byte(describe()))
	return unsafe.Pointer(&returned)
}

//go:wasmexport wasmhost:plugin/described@0.1.0#apply
func exportApply(number, rows uint32, constants, constantCount, data, dataCount, text, textCount uint32) unsafe.Pointer {
	begin()
	from := newReader(span{data, dataCount}, span{text, textCount})
	isConstant := borrow[bool](span{constants, constantCount})
	return answer(routines[number].apply(from, int(rows), isConstant))
}

//go:wasmexport wasmhost:plugin/described@0.1.0#fold
func exportFold(number, rows, runs, runBytes, constants, constantCount, data, dataCount, text, textCount uint32) unsafe.Pointer {
	begin()
	from := newReader(span{data, dataCount}, span{text, textCount})
	lengths, isConstant := borrow[uint32](span{runs, runBytes / 4}), borrow[bool](span{constants, constantCount})
	return answer(routines[number].fold(from, int(rows), lengths, isConstant))
}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// The adapter for WASI 0.1 asks for its stack and its state while Go is starting, and has no heap.
//
//go:wasmexport cabi_realloc
func roomForAdapter(_ unsafe.Pointer, _, _, size uintptr) unsafe.Pointer {
	return sbrk(size)
}

func begin() {
	lent.Unpin()
	enter()
}

func newReader(data, text span) *reader {
	buffers := func(list span) (all [][]byte) {
		for _, buffer := range borrow[span](list) {
			all = append(all, borrow[byte](buffer))
		}
		return all
	}
	return &reader{data: buffers(data), text: buffers(text)}
}

func answer(values *writer, failures []failure) unsafe.Pointer {
	var data, text []span
	for _, buffer := range values.buffers {
		if buffer.isText {
			text = append(text, lend(buffer.content()))
		} else {
			data = append(data, lend(buffer.content()))
		}
	}
	rows := make([]failedRow, len(failures))
	for index, failure := range failures {
		rows[index] = failedRow{uint32(failure.row), lend([]byte(failure.reason))}
	}
	returned.spans = [3]span{lend(data), lend(text), lend(rows)}
	return unsafe.Pointer(&returned)
}

func borrow[T any](list span) []T {
	return unsafe.Slice((*T)(unsafe.Add(nil, list.address)), list.length)
}

func lend[T any](items []T) span {
	if len(items) == 0 {
		return span{}
	}
	lent.Pin(&items[0])
	return span{uint32(uintptr(unsafe.Pointer(&items[0]))), uint32(len(items))}
}
