// Package functions is a guest for tests: every type in both directions, and every way to
// misbehave.
package functions

import (
	"fmt"
	"math/bits"
	"os"
	"strings"
	"unicode/utf8"

	types "go.bytecodealliance.org/pkg/wit/types"

	. "local/plugin/generated/local_plugin_functions"
	config "local/plugin/generated/wasmhost_plugin_config"
)

type found = types.Tuple2[rune, []bool]

var (
	calls  uint32
	leaked [][]byte
)

func SameFlag(value bool) bool                                   { return value }
func SameNumbers(value Numbers) Numbers                          { return value }
func SameText(value types.Option[string]) types.Option[string]   { return value }
func SameChar(value rune) rune                                   { return value }
func SameColour(value Colour) Colour                             { return value }
func SameBytes(value []byte) []byte                              { return value }
func SameMatrix(value [][]int16) [][]int16                       { return value }
func SameParcel(value types.Option[Parcel]) types.Option[Parcel] { return value }

func SameTimes(value types.Tuple2[Date, types.Option[Timestamp]]) (Date, types.Option[Timestamp]) {
	return value.F0, value.F1
}

func CountChars(text string) uint32 {
	return uint32(utf8.RuneCountInString(text))
}

func NthChar(text string, place uint8, fallback types.Option[rune]) types.Result[found, string] {
	characters := []rune(text)
	if int(place) < len(characters) {
		fallback = types.Some(characters[place])
	}
	if fallback.IsNone() {
		return types.Err[found](fmt.Sprintf(`"%s" has no character %d`, text, place))
	}
	result := found{F0: fallback.Some()}
	for _, character := range characters {
		result.F1 = append(result.F1, character == result.F0)
	}
	return types.Ok[found, string](result)
}

func Twice(n uint64) uint64 {
	return n * 2
}

func Negate(amount Decimal) Decimal {
	low, borrow := bits.Sub64(0, amount.UnscaledLow, 0)
	return Decimal{UnscaledLow: low, UnscaledHigh: -amount.UnscaledHigh - int64(borrow)}
}

func NegateAll(balances []Balance) []Balance {
	for place, balance := range balances {
		if balance.MapValue.IsSome() {
			balances[place].MapValue = types.Some(Negate(balance.MapValue.Some()))
		}
	}
	return balances
}

func Repeat(text string, times uint32) string {
	return strings.Repeat(text, int(times))
}

func Setting(name string) types.Option[string] {
	return config.Get(name)
}

func Calls() uint32 {
	calls++
	return calls
}

func Obey(order string) string {
	if path, isRead := strings.CutPrefix(order, "read "); isRead {
		content, err := os.ReadFile(path)
		if err != nil {
			panic(err)
		}
		return string(content)
	}
	switch order {
	case "panic":
		panic("told to")
	case "spin":
		for {
			calls++
		}
	case "recurse":
		descend()
	case "hoard":
		leaked = append(leaked, make([]byte, 1<<30))
	case "leak":
		leaked = append(leaked, make([]byte, 1<<20))
	case "chatter":
		for line := range 1000 {
			fmt.Println("line", line)
		}
	}
	return order
}

func descend() int {
	return descend() + 1
}
