package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

var (
	hasExpired atomic.Bool
	// Closed by /broadcast, which sends one event to each idle watch.
	broadcast = make(chan struct{})
	largeList = []byte(`{"items":[],"padding":"` + strings.Repeat("x", 2<<20) + `"}`)
)

func startUpstream(cert, key string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := http.Server{Handler: http.HandlerFunc(answer), ErrorLog: log.New(io.Discard, "", 0)}
	go func() { log.Fatal(server.ServeTLS(listener, cert, key)) }()
	fmt.Printf("https://%s\n", listener.Addr())
}

func event(version int, padding string) []byte {
	const format = `{"type":"MODIFIED","object":{"metadata":{"name":"a","resourceVersion":"%d"},"data":"%s"}}` + "\n"
	return fmt.Appendf(nil, format, version, padding)
}

func answer(w http.ResponseWriter, r *http.Request) {
	count("open", 1)
	defer count("open", -1)
	// Like kube-apiserver, this ignores what follows a space after the token.
	user, _, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), " ")
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Path == "/broadcast":
		close(broadcast)
	case user == "expired" && hasExpired.Swap(true):
		// Over HTTP/2, Go turns this header into a GOAWAY.
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Query().Has("watch"):
		count(r.Proto+" watches", 1)
		serveWatch(w, r, user)
	case !strings.Contains(r.URL.Path, "/configmaps"):
		// An access check, which every valid token passes.
		io.WriteString(w, "{}")
	case user == "forbidden":
		w.WriteHeader(http.StatusForbidden)
		w.Write(largeList[:32<<10])
	case user == "lister":
		w.Write(largeList)
	case user == "hanging":
		<-r.Context().Done()
	case r.Header.Get("Upgrade") != "":
		serveTunnel(w)
	default:
		io.Copy(io.Discard, r.Body)
		io.WriteString(w, "{}")
	}
}

func serveWatch(w http.ResponseWriter, r *http.Request, user string) {
	response := http.NewResponseController(w)
	response.Flush()
	stream := func(size int, pause time.Duration) {
		padding := strings.Repeat("x", size)
		for version := 1; r.Context().Err() == nil; version++ {
			w.Write(event(version, padding))
			response.Flush()
			time.Sleep(pause)
		}
	}
	switch user {
	case "flooded":
		stream(64<<10, 50*time.Millisecond)
	case "user", "trickled":
		stream(100, 250*time.Millisecond)
	default:
		select {
		case <-broadcast:
			w.Write(event(1, ""))
			response.Flush()
			<-r.Context().Done()
		case <-r.Context().Done():
		}
	}
}

func serveTunnel(w http.ResponseWriter) {
	connection, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer connection.Close()
	io.WriteString(connection, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
	io.Copy(io.Discard, connection)
}
