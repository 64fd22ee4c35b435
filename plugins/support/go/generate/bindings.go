// Writes a guest.Binding for each function. Its binder is generic, so that the compiler infers the
// types, and nothing here needs to know what they are or where they come from.

package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"strings"
)

// function is the code for a guest.Function.
type function struct {
	name        string
	declaration *ast.FuncDecl
	unusable    string
	// More fields of its literal, and the top-level functions that those call.
	fields, binders string
}

// role says how one of the bindings of a guest.Function is called.
type role struct {
	// The types of its results but for an error, and where they are put.
	results, targets string
	// The statement that keeps the next state, if it takes one.
	keep string
	// What to say if it has another number of results.
	rule string
}

// pair is the type of the result of OnTimer, as its binder has it.
const pair = "*wasmhostGuest.Pair[S, R]"

const oneResult = "it must return one value, which may be a struct, and may add an error"

var roles = map[string]role{
	"Call":   {"R", "*result.(*R)", "", oneResult},
	"Merge":  {"R", "*result.(*R)", "", "Merge must return a state, and may add an error"},
	"Finish": {"R", "*result.(*R)", "", "Finish must return one value, and may add an error"},
	"Step":   {"S", "next", "a0[run] = any(&next).(A0)", "Step must return a state, and may add an error"},
	"Scan":   {"S, R", "next, *result.(*R)", "a0[run] = any(next).(A0)", "Scan must return a state and a result, and may add an error"},

	"Migrate": {"R", "*result.(*R)", "", "Migrate must return a state, and may add an error"},
	"Timer":   {"R", "*result.(*R)", "", "Timer must return a time, and may add an error"},
	"OnTimer": {"S, R", "result.(" + pair + ").State, result.(" + pair + ").Result", "", "OnTimer must return a state and a result, and may add an error"},
}

func scalar(declaration *ast.FuncDecl) function {
	made := function{name: declaration.Name.Name, declaration: declaration}
	made.bind("Call", made.name, declaration)
	return made
}

func stateful(receiver string, methods map[string]*ast.FuncDecl, names ...string) function {
	made := function{name: receiver, declaration: methods[names[0]]}
	made.fields = fmt.Sprintf("Receiver: new(%s), ", receiver)
	for _, name := range names {
		if methods[name] != nil {
			made.bind(name, fmt.Sprintf("new(%s).%s", receiver, name), methods[name])
		}
	}
	return made
}

func (f function) literal() string {
	position := positions.Position(f.declaration.Pos())
	place := fmt.Sprintf("%s:%d", position.Filename, position.Line)
	return fmt.Sprintf("wasmhostGuest.Function{Name: %q, Place: %q, Unusable: %q, %s}", f.name, place, f.unusable, f.fields)
}

// bind sets the field of a role to the function that callee names, unless that is unusable.
func (f *function) bind(field, callee string, declaration *ast.FuncDecl) {
	role, signature := roles[field], declaration.Type
	if why := role.objection(signature); why != "" {
		f.unusable = cmp.Or(f.unusable, why)
		return
	}
	names := parameterNames(signature)
	var types, columns, arguments string
	for index := range names {
		place := "row"
		if index == 0 && role.keep != "" {
			place = "run"
		}
		types += fmt.Sprintf("A%d, ", index)
		columns += fmt.Sprintf("a%d := columns[%[1]d].([]A%[1]d)\n", index)
		arguments += fmt.Sprintf("a%d[%s], ", index, place)
	}
	results, targets := role.results, role.targets
	if returnsError(signature) {
		results, targets = results+", error", targets+", err"
	}
	body := fmt.Sprintf("%s = f(%s)", targets, arguments)
	if role.keep != "" {
		body = fmt.Sprintf("var next S\n%s\n%s", body, role.keep)
	}
	more := ""
	if strings.Contains(targets, pair) {
		more = " Pair: (" + pair + ")(nil),"
	}
	binder := "wasmhost" + field + f.name
	f.fields += fmt.Sprintf("%s: %s(%s), ", field, binder, callee)
	f.binders += fmt.Sprintf(binderFrame, binder, types+role.results, types, results, names, more, columns, body)
}

const binderFrame = `
func %s[%s any](f func(%s) (%s)) *wasmhostGuest.Binding {
return &wasmhostGuest.Binding{Function: f, Parameters: %#v,%s
Bind: func(columns []any, result any) func(run, row int) error {
%sreturn func(run, row int) (err error) {
%s
return err
}
}}
}
`

// objection says why a function cannot have this role, if its syntax shows that.
func (r role) objection(signature *ast.FuncType) string {
	values := signature.Results.NumFields()
	if returnsError(signature) {
		values--
	}
	_, isVariadic := lastType(signature.Params).(*ast.Ellipsis)
	switch {
	case signature.TypeParams != nil:
		return "it has type parameters"
	case isVariadic:
		return "it is variadic; take a slice instead"
	case values != len(strings.Split(r.results, ",")):
		return r.rule
	case r.keep != "" && signature.Params.NumFields() == 0:
		return "its first parameter must point to its state"
	}
	return ""
}

func returnsError(signature *ast.FuncType) bool {
	return identifier(lastType(signature.Results)) == "error"
}

func lastType(fields *ast.FieldList) ast.Expr {
	if fields.NumFields() == 0 {
		return nil
	}
	return fields.List[len(fields.List)-1].Type
}

// parameterNames names those that have no name by their place, as in _1.
func parameterNames(signature *ast.FuncType) (names []string) {
	for _, field := range signature.Params.List {
		for index := range max(len(field.Names), 1) {
			name := fmt.Sprintf("_%d", len(names)+1)
			if field.Names != nil && field.Names[index].Name != "_" {
				name = field.Names[index].Name
			}
			names = append(names, name)
		}
	}
	return names
}
