package main

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

const (
	mergedPath = "/services/apiexport/root/widgets/clusters/*/apis/example.com/v1/widgets?watch=true"
	// Longer than --stall-timeout, so that specgate is the one to give up.
	unreadFor = 70 * time.Second
)

var reading, stalled = newClient(1 << 20), newClient(1024)

// The rates reach a limit within about two minutes, and leave most of the CPU free.
var behaviours = map[string]func(){
	"flooded-watches": func() { paced(12, 1000, func(int) { leaveUnread(watchPath, "flooded") }) },
	"merged-watches":  func() { paced(2, 200, func(int) { leaveUnread(mergedPath, "flooded") }) },
	"small-events": func() {
		go paced(2, 4, func(int) { readAll(http.MethodGet, listPath, "lister") })
		paced(10, 200, func(int) { leaveUnread(watchPath, "trickled") })
	},
	"expired-token": func() { paced(20, 100, func(int) { readAll(http.MethodGet, listPath, "expired") }) },
	"token-spellings": func() {
		paced(120, 9000, func(number int) { leaveUnread(listPath, fmt.Sprint("forbidden ", number)) })
	},
	"leaked-watches": func() { paced(300, 45000, func(int) { readAll(http.MethodGet, watchPath, "leaking") }) },
	"hanging-requests": func() {
		go paced(60, 4500, func(int) { readAll(http.MethodPost, listPath, "hanging") })
		paced(60, 4500, func(int) { readAll(http.MethodGet, listPath, "hanging") })
	},
	"idle-connections": func() {
		go paced(200, 3000, func(int) { staySilent() })
		paced(90, 12000, func(int) { holdAfterRequest("idle", "") })
	},
	"tunnels": func() {
		paced(15, 1500, func(int) { holdAfterRequest("tunnels", "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\n") })
	},
}

// SPECGATE_LIMITS_PACE multiplies the rates, for a debug build or a busy machine.
func paced(perSecond float64, limit int, attempt func(number int)) {
	pace := must(strconv.ParseFloat(cmp.Or(os.Getenv("SPECGATE_LIMITS_PACE"), "1"), 64))
	repeat(perSecond*pace, limit, attempt)
}

// Counts the outcome of a request, and says whether it has a response.
func record(response *http.Response, err error) bool {
	if err != nil {
		count("no response", 1)
		return false
	}
	count(strconv.Itoa(response.StatusCode), 1)
	if response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
		count("429 without Retry-After", 1)
	}
	return true
}

func leaveUnread(path, token string) {
	if response, err := send(stalled, http.MethodGet, path, token); record(response, err) {
		time.Sleep(unreadFor)
		response.Body.Close()
	}
}

func readAll(method, path, token string) {
	if response, err := send(reading, method, path, token); record(response, err) {
		defer response.Body.Close()
		// io.Copy would hold 8 KiB for each leaked watch.
		if _, err := response.Body.Read(make([]byte, 1)); err == nil {
			io.Copy(io.Discard, response.Body)
		}
	}
}

func staySilent() {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		count("no connection", 1)
		return
	}
	defer connection.Close()
	count("silent", 1)
	connection.Read(make([]byte, 1))
}

// Makes one HTTP/1.1 request, and keeps the connection until specgate closes it.
func holdAfterRequest(token, headers string) {
	connection, err := tls.Dial("tcp", address, tlsConfig())
	if err != nil {
		count("no connection", 1)
		return
	}
	defer connection.Close()
	fmt.Fprintf(connection, "GET %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n%s\r\n", listPath, address, token, headers)
	if record(http.ReadResponse(bufio.NewReaderSize(connection, 512), nil)) {
		io.Copy(io.Discard, connection)
	}
}
