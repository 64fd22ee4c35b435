// Makes room for the values that the host passes in, in place of the stock allocator.
//
// The host asks for room from outside any function, where a component that calls the host traps.
// An allocation would call it in two ways: by reading the clock, and by setting off the collector.
// So the clock is paused, and the goroutine is pinned, which keeps the collector away. That must
// then be run from inside a function, since one that allocates nothing would never set it off.
//
// A project with a plugin.wit gets this file too, in the package of its bindings.

package guest

import (
	"runtime"
	"unsafe"
)

const leastGarbageBytes = 4 << 20

var (
	// What was passed in since the running function was entered, and in the period before.
	newer, older runtime.Pinner

	garbageBytes, liveBytes uint64
)

//go:linkname pin runtime.procPin
func pin() int

//go:linkname unpin runtime.procUnpin
func unpin()

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

//go:wasmexport cabi_export_realloc
func roomForArguments(_ unsafe.Pointer, _, _, size uintptr) unsafe.Pointer {
	pauseClock(true)
	defer pauseClock(false)
	pin()
	defer unpin()
	garbageBytes += uint64(size)
	// No value needs a greater alignment than these words have.
	room := unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))
	newer.Pin(room)
	return room
}

//go:wasmexport cabi_import_realloc
func roomForResults(old unsafe.Pointer, oldSize, align, size uintptr) unsafe.Pointer {
	return roomForArguments(old, oldSize, align, size)
}

// enter begins each exported function. Like Go itself, it collects when the heap has doubled.
func enter() {
	older.Unpin()
	newer, older = older, newer
	if garbageBytes > max(liveBytes, leastGarbageBytes) {
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		garbageBytes, liveBytes = 0, memory.HeapAlloc
	}
}
