// Package specimen is a source for tests and benchmarks. The one in each language has the same
// functions.
package specimen

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

var (
	calls  int
	leaked [][]byte
	access = regexp.MustCompile(`^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+) [^"]*" (\d{3}) (\d+|-)`)
)

type Parcel struct {
	LabelText string
	Weight    *float64
	Tags      []*string
}

type Request struct {
	Client             string
	User               *string
	Time, Method, Path string
	Status, Size       int
}

func SameFlag(value bool) bool                       { return value }
func SameInt(value int64) int64                      { return value }
func SameFloat(value float64) float64                { return value }
func SameString(value string) string                 { return value }
func SameText(value *string) *string                 { return value }
func SameBytes(value []byte) []byte                  { return value }
func SameTime(value time.Time) time.Time             { return value }
func SameMatrix(value [][]int) [][]int               { return value }
func SameCounts(value map[string]int) map[string]int { return value }
func SameParcel(value *Parcel) *Parcel               { return value }
func CountChars(text string) int                     { return utf8.RuneCountInString(text) }
func Repeat(text string, times int) string           { return strings.Repeat(text, times) }

func Setting(name string) *string {
	if value, isSet := os.LookupEnv(name); isSet {
		return &value
	}
	return nil
}

// Calls says how often this instance has been asked.
func Calls() int {
	calls++
	return calls
}

func Refuse(text string) (string, error) {
	return "", errors.New(text)
}

func ParseAccessLog(line string) (Request, error) {
	found := access.FindStringSubmatch(line)
	if found == nil {
		return Request{}, errors.New("not a line of an access log")
	}
	request := Request{Client: found[1], Time: found[3], Method: found[4], Path: found[5]}
	if found[2] != "-" {
		request.User = &found[2]
	}
	var err error
	if request.Status, err = strconv.Atoi(found[6]); err == nil && found[7] != "-" {
		request.Size, err = strconv.Atoi(found[7])
	}
	return request, err
}

// Obey does as it is told, and then returns the order.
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
		}
	case "recurse":
		Obey(order)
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

// Joined is an aggregate: a group's parts in order. It refuses "bad", but only after adding it.
type Joined struct{}

func (Joined) Step(parts *[]string, part string) ([]string, error) {
	if parts == nil {
		parts = new([]string)
	}
	*parts = append(*parts, part)
	if part == "bad" {
		return nil, errors.New("a bad part")
	}
	return *parts, nil
}

func (Joined) Merge(earlier, later []string) []string { return append(earlier, later...) }
func (Joined) Finish(parts []string) string           { return strings.Join(parts, "") }

// Recent is a scan: a key's last three numbers, which are its state too. A 0 forgets the key.
type Recent struct{}

func (Recent) Scan(last *[]int, n int) (*[]int, []int, error) {
	if last == nil {
		last = new([]int)
	}
	*last = append(*last, n)
	if n < 0 {
		return nil, nil, errors.New("a negative number")
	}
	if len(*last) > 3 {
		*last = append((*last)[:0], (*last)[1:]...)
	}
	if n == 0 {
		return nil, *last, nil
	}
	return last, *last, nil
}
