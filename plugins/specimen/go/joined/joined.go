// Package joined is the specimen's aggregate.
package joined

import types "go.bytecodealliance.org/pkg/wit/types"

func Step(state types.Option[string], part string) types.Result[string, string] {
	if part == "bad" {
		return types.Err[string]("a bad part")
	}
	return types.Ok[string, string](state.SomeOr("") + part)
}

func Merge(earlier, later string) string { return earlier + later }

func Finish(state string) string { return state }
