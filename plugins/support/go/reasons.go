// Puts a panic into the words that a rejected record keeps.

package guest

import (
	"fmt"
	"path"
	"runtime"
	"strconv"
	"strings"
)

const (
	maxFrames = 64
	// How the names begin of what the build adds to the author's module: a file, and this package.
	generated = "wasmhost_generated"
)

var (
	ownModule string
	// What placeOf has found for each return address, since looking is slow.
	places = map[uintptr]string{}
)

// reasonOfPanic must be called by a deferred function, while the panic's frames are on the stack.
func reasonOfPanic(cause any, declared string) string {
	if what, isMisfit := cause.(misfit); isMisfit {
		return "returned " + string(what) + " (" + declared + ")"
	}
	return "panic: " + printable(fmt.Sprint(cause)) + " (" + innermostPlace(declared) + ")"
}

func innermostPlace(fallback string) string {
	var stack [maxFrames]uintptr
	for _, address := range stack[:runtime.Callers(0, stack[:])] {
		place, isKnown := places[address]
		if !isKnown {
			place = placeOf(address)
			places[address] = place
		}
		if place != "" {
			return place
		}
	}
	return fallback
}

// placeOf gives file.go:line, or nothing if the code is not the author's.
func placeOf(address uintptr) string {
	frame, _ := runtime.CallersFrames([]uintptr{address}).Next()
	file, isOwn := strings.CutPrefix(frame.File, ownModule+"/")
	if strings.HasPrefix(frame.Function, "main.") {
		file, isOwn = path.Base(frame.File), true
	}
	if !isOwn || !strings.HasSuffix(file, ".go") || strings.HasPrefix(file, generated) {
		return ""
	}
	return printable(file) + ":" + strconv.Itoa(frame.Line)
}

// printable makes any bytes valid. The host shortens them, once it has hidden any secret.
func printable(message string) string {
	return strings.ToValidUTF8(message, "\uFFFD")
}
