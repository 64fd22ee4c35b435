// A command, whose functions are a plugin too.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

func main() { panic("a plugin's main is not run") }

var (
	greeting = os.Getenv("GREETING")
	oslo, _  = time.LoadLocation("Europe/Oslo")
	greeted  int
	buffer   = []int{0}
)

type (
	Celsius float32
	Moment  time.Time
	Numbers struct {
		A int8
		B uint8
		C int16
		D uint16
		E int32
		F uint32
		G uint
		H Celsius
	}
	base struct{ UserID int }
	User struct {
		secret string
		base
		Seen   []Moment
		Scores map[int8]*[]bool
	}
)

func SameNumbers(value Numbers) Numbers { return value }
func SameUser(value User) User          { return value }
func Largest() uint64                   { return 1 << 63 }
func Zone(at time.Time) string          { return at.Location().String() }
func Year(year int) time.Time           { return time.Date(year, 1, 1, 0, 0, 0, 0, oslo) }
func BytesIn(text string) int           { return len(text) }
func Nothing(_, _ int) []string         { return nil }
func Fail(bytes []byte) (int, error)    { return 0, errors.New(string(bytes)) }
func Grown(bytes []byte) string         { return string(append(bytes, '!')) }
func Halves(s string) []string          { return []string{"", s[:len(s)/2], s[len(s)/2:]} }

func LocalHour(at time.Time, zone string) (int, error) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		return 0, err
	}
	return at.In(location).Hour(), nil
}

func Places(text string) map[string]int {
	places := map[string]int{}
	for place, word := range strings.Fields(text) {
		places[word] = place
	}
	return places
}

func Later(text string) string {
	answer := make(chan string)
	go func() { answer <- text }()
	return <-answer
}

func Reused(text string) []int {
	buffer[0] = int(text[0])
	return buffer
}

func Bump(number *int) int {
	*number++
	return *number
}

func Greet(name string) string {
	greeted++
	return fmt.Sprint(greeting, " ", name[:1], " ", greeted)
}

func Spliced(before int, middle byte, after int) string {
	return strings.Repeat("a", before) + string([]byte{middle}) + strings.Repeat("z", after)
}

// SQL cannot call the rest.

type (
	Node      struct{ Children []Node }
	hidden    struct{ Sum, count int }
	Forgetful struct{}
	Counter   struct{ count int }
	Unmerged  struct{}
	ByValue   struct{}
)

func Generic[T any](value T) T        { return value }
func Variadic(all ...int) int         { return len(all) }
func TwoResults() (int, bool)         { return 0, false }
func OnlyError() error                { return nil }
func Anything(value any) bool         { return value == nil }
func Tree() Node                      { return Node{} }
func Opaque() *strings.Builder        { return nil }
func ByFloat(all map[float64]int) int { return len(all) }

func (Forgetful) Scan(state *hidden) (*hidden, int) { return state, 0 }
func (c *Counter) Scan(state *int) (*int, int)      { return state, c.count }
func (Unmerged) Step(state *int) int                { return 0 }
func (ByValue) Scan(state int) (int, int)           { return state, 0 }
