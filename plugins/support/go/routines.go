// The loops that call a function for each row.

package guest

import (
	"reflect"
	"unsafe"
)

// routine is a function of the author's, with the conversions of its values.
type routine struct {
	*Binding
	// For a reason that has no line of its own.
	place string
	// Without the state.
	parameters []field
	// Of pointers to the state, for Step and Scan.
	state *column
	// Step has none.
	resultType reflect.Type
	result     column

	// These are made by the first call.
	output                    *writer
	appendState, appendResult appender
}

type failure struct {
	row    int
	reason string
}

func (r *routine) apply(from *reader, rows int, isConstant []bool) (*writer, []failure) {
	var failures []failure
	call, result := r.bind(nil, from, rows, isConstant)
	for row := 0; row < rows; row++ {
		// A guard is costly, so one serves until a row fails.
		reason, hasFailed := r.guard(func() error {
			for ; row < rows; row++ {
				if err := call(row, row); err != nil {
					return err
				}
				r.appendResult(result)
				r.output.commit()
			}
			return nil
		})
		if hasFailed {
			failures = append(failures, failure{row, reason})
		}
	}
	return r.output, failures
}

func (r *routine) fold(from *reader, rows int, lengths []uint32, isConstant []bool) (*writer, []failure) {
	var failures []failure
	slice, states := r.state.readSlice(from, r.signature().In(0), len(lengths))
	call, result := r.bind([]any{slice.Interface()}, from, rows, isConstant)
	end := 0
	for run, length := range lengths {
		row := end
		end += int(length)
		reason, hasFailed := r.guard(func() error {
			for ; row < end; row++ {
				if err := call(run, row); err != nil {
					return err
				}
				if result != nil {
					r.appendResult(result)
				}
			}
			r.appendState(states.at(run))
			r.output.commit()
			return nil
		})
		if hasFailed {
			failures = append(failures, failure{min(row, end-1), reason})
		}
	}
	return r.output, failures
}

// bind reads a call's arguments, and gives what calls the function and where that puts its result.
func (r *routine) bind(columns []any, from *reader, rows int, isConstant []bool) (func(run, row int) error, unsafe.Pointer) {
	r.clearOutput()
	for index, parameter := range r.parameters {
		of, count := r.signature().In(len(columns)), rows
		if isConstant[index] {
			count = 1
		}
		values, _ := parameter.readSlice(from, of, count)
		if isConstant[index] {
			values = repeat(values.Index(0), rows)
		}
		columns = append(columns, values.Interface())
	}
	if r.resultType == nil {
		return r.Bind(columns, nil), nil
	}
	result := reflect.New(r.resultType)
	return r.Bind(columns, result.Interface()), result.UnsafePointer()
}

func (r *routine) clearOutput() {
	if r.output == nil {
		r.output = &writer{}
		if r.state != nil {
			r.appendState = r.state.open(r.output)
		}
		if r.resultType != nil {
			r.appendResult = r.result.open(r.output)
		}
	}
	r.output.clear()
}

// guard runs some rows. If one fails, it drops what is not committed, and says why.
func (r *routine) guard(work func() error) (reason string, hasFailed bool) {
	hasFailed = true
	defer func() {
		if hasFailed {
			if cause := recover(); cause != nil {
				reason = reasonOfPanic(cause, r.place)
			}
			r.output.rollBack()
		}
	}()
	if err := work(); err != nil {
		return printable(err.Error()), true
	}
	return "", false
}

// repeat makes a slice of a constant. Each pointer gets a value of its own, which a row may change.
func repeat(value reflect.Value, rows int) reflect.Value {
	all := reflect.MakeSlice(reflect.SliceOf(value.Type()), rows, rows)
	if value.Kind() == reflect.Pointer && !value.IsNil() {
		targets := repeat(value.Elem(), rows)
		for row := range rows {
			all.Index(row).Set(targets.Index(row).Addr())
		}
		return all
	}
	all.Index(0).Set(value)
	for filled := 1; filled < rows; filled *= 2 {
		reflect.Copy(all.Slice(filled, rows), all.Slice(0, filled))
	}
	return all
}
