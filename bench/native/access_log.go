// Prints the seconds that the specimen takes over the lines of a file. udfs.py puts it beside this.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

func main() {
	text, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	lines, began := strings.Split(strings.TrimSpace(string(text)), "\n"), time.Now()
	for _, line := range lines {
		if _, err := ParseAccessLog(line); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(time.Since(began).Seconds())
}
