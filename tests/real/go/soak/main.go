// Command soak plays the upstream and the clients of the benchmarks `watches` and `limits`.
//
//	soak upstream CERT KEY             prints its URL, and answers each user by a script
//	soak nodes URL FIRST COUNT WATCHES each of COUNT callers keeps WATCHES watches on its own connection
//	soak user URL                      a well-behaved user, and a liveness probe
//	soak BEHAVIOUR URL                 one of the clients in misbehaving.go
//
// For each line on stdin it prints its counters as JSON. It exits when stdin closes.
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

var stats = struct {
	sync.Mutex
	counters map[string]int
	// Since the last report.
	latencies []time.Duration
}{counters: map[string]int{}}

// The host and port of specgate.
var address string

func count(name string, change int) {
	stats.Lock()
	defer stats.Unlock()
	stats.counters[name] += change
}

func report() {
	stats.Lock()
	defer stats.Unlock()
	if n := len(stats.latencies); n > 0 {
		slices.Sort(stats.latencies)
		stats.counters["p99 µs"] = int(stats.latencies[n*99/100].Microseconds())
		stats.latencies = nil
	}
	must(0, json.NewEncoder(os.Stdout).Encode(stats.counters))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func start(role string, arguments []string) {
	if role == "upstream" {
		startUpstream(arguments[0], arguments[1])
		return
	}
	server := must(url.Parse(arguments[0]))
	if server.Hostname() != "127.0.0.1" {
		log.Fatalf("%s is not on loopback", server)
	}
	address = server.Host
	number := func(index int) int { return must(strconv.Atoi(arguments[index])) }
	switch {
	case role == "nodes":
		go runNodes(number(1), number(2), number(3))
	case role == "user":
		go runUser()
	case behaviours[role] != nil:
		go behaviours[role]()
	default:
		log.Fatalf("unknown role %q", role)
	}
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("expected a role and its arguments")
	}
	start(os.Args[1], os.Args[2:])
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		report()
	}
}
