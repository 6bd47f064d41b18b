package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"
)

const (
	listPath  = "/clusters/root/api/v1/configmaps"
	watchPath = listPath + "?watch=true"
)

// Verification and a post-quantum key exchange would only cost CPU, which specgate shares with these clients.
func tlsConfig() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
}

// An HTTP/2 client that takes `window` bytes of a response before it is read.
func newClient(window int) *http.Client {
	transport := &http.Transport{
		TLSClientConfig:    tlsConfig(),
		Protocols:          new(http.Protocols),
		HTTP2:              &http.HTTP2Config{MaxReceiveBufferPerStream: window},
		DisableCompression: true,
	}
	transport.Protocols.SetHTTP2(true)
	return &http.Client{Transport: transport}
}

func send(client *http.Client, method, path, token string) (*http.Response, error) {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("{}")
	}
	request := must(http.NewRequest(method, "https://"+address+path, body))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return client.Do(request)
}

// Returns an error for anything but a 200.
func open(client *http.Client, method, path, token string) (io.ReadCloser, error) {
	response, err := send(client, method, path, token)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		message, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%d %s", response.StatusCode, bytes.TrimSpace(message))
	}
	return response.Body, nil
}

// Counts a failure, and logs the first few of each kind.
func fail(kind string, err error) {
	stats.Lock()
	defer stats.Unlock()
	if stats.counters[kind]++; stats.counters[kind] <= 5 {
		log.Printf("%s: %v", kind, err)
	}
}

// Starts `attempt` at a steady rate, while fewer than `limit` are running.
func repeat(perSecond float64, limit int, attempt func(number int)) {
	running, started, number := make(chan struct{}, limit), time.Now(), 0
	for now := range time.Tick(20 * time.Millisecond) {
		for ; float64(number) < now.Sub(started).Seconds()*perSecond; number++ {
			select {
			case running <- struct{}{}:
				go func(number int) {
					attempt(number)
					<-running
				}(number)
			default:
			}
		}
	}
}

func runNodes(first, nodes, watches int) {
	starting := make(chan struct{}, 8)
	for node := first; node < first+nodes; node++ {
		starting <- struct{}{}
		go func() {
			client, answered := newClient(1<<20), make(chan struct{}, 1)
			// One after another, so that they share a connection.
			for range watches {
				go keepWatching(client, fmt.Sprint("node-", node), answered)
				<-answered
				count("started", 1)
			}
			<-starting
		}()
	}
}

// Like an informer, it watches again after a failure.
func keepWatching(client *http.Client, token string, answered chan<- struct{}) {
	for ; ; time.Sleep(5 * time.Second) {
		body, err := open(client, http.MethodGet, watchPath, token)
		if answered != nil {
			answered <- struct{}{}
			answered = nil
		}
		if err != nil {
			fail("watches refused", err)
			continue
		}
		count("open", 1)
		for lines := bufio.NewReaderSize(body, 128); err == nil; {
			var line []byte
			if line, err = lines.ReadSlice('\n'); bytes.Equal(line, event(1, "")) {
				count("events", 1)
			}
		}
		body.Close()
		count("open", -1)
		fail("watches ended", err)
	}
}

func call(client *http.Client, method, path, token string) error {
	body, err := open(client, method, path, token)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

func callOnNewConnection(path, token, failure string) {
	client := newClient(1 << 20)
	client.Timeout = 30 * time.Second
	defer client.CloseIdleConnections()
	if err := call(client, http.MethodGet, path, token); err != nil {
		fail(failure, err)
	}
}

func runUser() {
	client := newClient(1 << 20)
	go followEvents(client)
	go repeat(2, 100, func(int) { callOnNewConnection("/livez", "", "livez failures") })
	go repeat(2, 100, func(int) { callOnNewConnection(listPath, "user", "errors on new connections") })
	repeat(50, 1000, func(number int) {
		method, started := http.MethodGet, time.Now()
		if number%5 == 0 {
			method = http.MethodPost
		}
		if err := call(client, method, listPath, "user"); err != nil {
			fail("request errors", err)
		}
		stats.Lock()
		defer stats.Unlock()
		stats.counters["requests"]++
		stats.latencies = append(stats.latencies, time.Since(started))
	})
}

// Checks that no event is lost or changed.
func followEvents(client *http.Client) {
	for ; ; time.Sleep(time.Second) {
		body, err := open(client, http.MethodGet, watchPath, "user")
		if err == nil {
			lines := bufio.NewReader(body)
			for version := 1; err == nil; version++ {
				var line []byte
				if line, err = lines.ReadSlice('\n'); bytes.Equal(line, event(version, strings.Repeat("x", 100))) {
					count("events", 1)
				} else if err == nil {
					err = fmt.Errorf("expected version %d, got %s", version, line)
				}
			}
			body.Close()
		}
		fail("watch errors", err)
	}
}
