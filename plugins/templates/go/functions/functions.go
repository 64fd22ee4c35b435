// Package functions has the functions that plugin.wit declares.
//
//   - To reject a record, return types.Err[string](reason).
//   - To read a setting, call config.Get("name"), after importing
//     config "local/plugin/generated/wasmhost_plugin_config".
//   - To write to the log, call fmt.Println.
package functions

import (
	"strings"

	types "go.bytecodealliance.org/pkg/wit/types"
)

// MyFunction replaces each digit with #.
func MyFunction(text string) types.Result[string, string] {
	masked := strings.Map(func(character rune) rune {
		if '0' <= character && character <= '9' {
			return '#'
		}
		return character
	}, text)
	return types.Ok[string, string](masked)
}
