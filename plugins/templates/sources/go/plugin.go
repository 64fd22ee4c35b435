// Each exported function is a SQL function.
//
//   - To reject a record, add a last result of type error, and return one.
//   - To read a setting, call os.Getenv.
//   - To write to the log, call fmt.Println.
package plugin

import "regexp"

var digit = regexp.MustCompile("[0-9]")

// MyFunction hides the digits of a text.
func MyFunction(text string) string {
	return digit.ReplaceAllString(text, "#")
}
