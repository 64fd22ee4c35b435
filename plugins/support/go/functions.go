// Checks the types of the author's functions, and describes them to the host.

package guest

import (
	"cmp"
	"errors"
	"reflect"
	"strconv"
	"strings"
)

// Function is a SQL function, as the build has found it in the source.
type Function struct {
	Name string
	// Where it is declared, as file.go:line.
	Place string
	// Why SQL cannot call it, if its syntax shows that.
	Unusable string
	// A pointer to the type whose methods make an aggregate or a scan.
	Receiver any
	// A scalar function has Call, an aggregate the next three, and a scan Scan.
	Call, Step, Merge, Finish, Scan *Binding
	// An aggregate or a scan may have the first, and a scan the other two.
	Migrate, Timer, OnTimer *Binding
}

// Binding calls a Go function without reflection. The build writes one for each.
type Binding struct {
	Function   any
	Parameters []string
	// A nil pointer to the Pair that its two results go into, if they do.
	Pair any
	// Bind takes a slice for each parameter, and a pointer to where each result is to go. A state
	// is read from its slice by run and stored there again, and all other arguments go by row.
	Bind func(columns []any, result any) func(run, row int) error
}

// Pair holds the results of OnTimer.
type Pair[S, R any] struct {
	State  S
	Result R
}

var (
	functions []Function
	// By the numbers that the host knows them by.
	routines []*routine

	errAggregate = errors.New("an aggregate needs Step(state *S, …) S, Merge(a, b S) S and Finish(state S) R")
	errScan      = errors.New("a scan needs Scan(state *S, …) (*S, R)")
)

// Register takes a plugin's functions, and the name of the module that they are in.
func Register(module string, all ...Function) {
	functions, ownModule = all, module
}

func describe() string {
	descriptions := make([]string, len(functions))
	for index, function := range functions {
		members, err := function.describe()
		if err != nil {
			members = `"unusable":` + quote(err.Error()+" ("+function.Place+")")
		}
		descriptions[index] = `{"name":` + quote(function.Name) + `,` + members + `}`
	}
	return `[` + strings.Join(descriptions, `,`) + `]`
}

func (f Function) describe() (string, error) {
	switch {
	case f.Unusable != "":
		return "", errors.New(f.Unusable)
	case f.Call != nil:
		call, err := f.routine(f.Call, nil, 0)
		return add(call), err
	case reflect.TypeOf(f.Receiver).Elem().Size() > 0:
		return "", errors.New("its type must be struct{}, since only its state is kept")
	}
	describeMain := f.describeAggregate
	if f.Scan != nil {
		describeMain = f.describeScan
	}
	members, err := describeMain()
	companions, companionErr := f.describeCompanions()
	return members + companions, cmp.Or(err, companionErr)
}

// describeCompanions leaves it to the host to check their types against the state.
func (f Function) describeCompanions() (members string, problem error) {
	names := []string{"migrate", "timer", "on_timer"}
	for index, binding := range []*Binding{f.Migrate, f.Timer, f.OnTimer} {
		if binding != nil {
			companion, err := f.routine(binding, nil, 0)
			members += `,"` + names[index] + `":{` + add(companion) + `}`
			problem = cmp.Or(problem, err)
		}
	}
	return members, problem
}

func (f Function) describeAggregate() (string, error) {
	if f.Merge == nil || f.Finish == nil {
		return "", errAggregate
	}
	state := f.Step.signature().Out(0)
	if !f.Step.takes(reflect.PointerTo(state)) ||
		!f.Merge.takes(state, state) || len(f.Merge.Parameters) != 2 || f.Merge.signature().Out(0) != state ||
		!f.Finish.takes(state) || len(f.Finish.Parameters) != 1 {
		return "", errAggregate
	}
	kept, description, stateErr := stateOf(state)
	step, stepErr := f.routine(f.Step, kept, noResult)
	merge, mergeErr := f.routine(f.Merge, nil, 0)
	finish, finishErr := f.routine(f.Finish, nil, 0)
	members := add(step, merge, finish) + `,"aggregate":` + description
	return members, cmp.Or(stateErr, stepErr, mergeErr, finishErr)
}

func (f Function) describeScan() (string, error) {
	pointer := f.Scan.signature().Out(0)
	if pointer.Kind() != reflect.Pointer || !f.Scan.takes(pointer) {
		return "", errScan
	}
	kept, description, stateErr := stateOf(pointer.Elem())
	scan, err := f.routine(f.Scan, kept, 1)
	return add(scan) + `,"scan":` + description, cmp.Or(stateErr, err)
}

// add numbers a function's routines, and gives the members of its JSON.
func add(all ...*routine) string {
	first, last := all[0], all[len(all)-1]
	number := strconv.Itoa(len(routines))
	routines = append(routines, all...)
	return `"routine":` + number + `,"parameters":` + describeFields(first.parameters) + `,"result":` + last.result.description
}

// stateOf gives the column of pointers to a state, and the description of the state itself.
func stateOf(state reflect.Type) (*column, string, error) {
	value, err := scope{isState: true}.column(state)
	pointers, _ := scope{}.option(state)
	return &pointers, value.description, uses("its state", err)
}

// noResult stands for the index of the result of Step, which gives only a state.
const noResult = -1

func (f Function) routine(binding *Binding, state *column, resultIndex int) (*routine, error) {
	made := &routine{Binding: binding, place: f.Place, state: state}
	var problem, err error
	for index, name := range binding.Parameters {
		if index > 0 || state == nil {
			parameter := field{name: name}
			parameter.column, err = scope{}.column(binding.signature().In(index))
			made.parameters = append(made.parameters, parameter)
			problem = cmp.Or(problem, uses("parameter `"+name+"`", err))
		}
	}
	if resultIndex != noResult {
		made.resultType = binding.signature().Out(resultIndex)
		if binding.Pair != nil {
			made.resultType = reflect.TypeOf(binding.Pair).Elem()
		}
		made.result, err = scope{}.column(made.resultType)
		problem = cmp.Or(problem, uses("its result", err))
	}
	return made, problem
}

func (b *Binding) signature() reflect.Type {
	return reflect.TypeOf(b.Function)
}

// takes says whether its first parameters have these types.
func (b *Binding) takes(types ...reflect.Type) bool {
	for index, wanted := range types {
		if index >= len(b.Parameters) || b.signature().In(index) != wanted {
			return false
		}
	}
	return true
}

func uses(what string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(what + " uses " + err.Error())
}

// quote makes a JSON string. encoding/json would make every plugin larger, and slower to load.
func quote(text string) string {
	spaced := strings.Map(func(character rune) rune { return max(character, ' ') }, text)
	return `"` + strings.ReplaceAll(strings.ReplaceAll(spaced, `\`, `\\`), `"`, `\"`) + `"`
}
