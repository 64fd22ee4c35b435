// The buffers in which values cross, laid out as wit/described.wit says.

package guest

import "unsafe"

// reader hands out the buffers of a call's arguments in turn.
type reader struct{ data, text [][]byte }

func (r *reader) nextText() (text []byte) {
	text, r.text = r.text[0], r.text[1:]
	return text
}

// nextData takes a buffer as the numbers that it holds. WebAssembly is little-endian.
func nextData[T any](r *reader) []T {
	var item T
	data := r.data[0]
	r.data = r.data[1:]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(item)))
}

type buffer struct {
	bytes  []byte
	isText bool
	// Some buffers may be empty until a value needs them, such as the first NULL.
	isOptional, isNeeded bool
	// Its length at the last commit.
	committed int
}

func (b *buffer) content() []byte {
	if b.isOptional && !b.isNeeded {
		return nil
	}
	return b.bytes
}

func put[T any](b *buffer, number T) {
	end, size := len(b.bytes), int(unsafe.Sizeof(number))
	if end+size > cap(b.bytes) {
		b.bytes = append(b.bytes, make([]byte, size)...)
	}
	b.bytes = b.bytes[:end+size]
	*(*T)(unsafe.Pointer(&b.bytes[end])) = number
}

// writer has the buffers of a routine's results. They serve again for each call.
type writer struct{ buffers []*buffer }

func (w *writer) add(empty buffer) *buffer {
	w.buffers = append(w.buffers, &empty)
	return &empty
}

func (w *writer) clear() {
	for _, buffer := range w.buffers {
		buffer.bytes, buffer.committed, buffer.isNeeded = buffer.bytes[:0], 0, false
	}
}

func (w *writer) commit() {
	for _, buffer := range w.buffers {
		buffer.committed = len(buffer.bytes)
	}
}

// rollBack drops what a failed row or run has written.
func (w *writer) rollBack() {
	for _, buffer := range w.buffers {
		buffer.bytes = buffer.bytes[:buffer.committed]
	}
}
