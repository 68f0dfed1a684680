// Posts reviews in turn for 3 s, 32 at a time, with the API server's own HTTP client, and prints how many were answered.
// Arguments: PROTOCOL URL CERTIFICATE REVIEWS, where the protocol is HTTP/1.1 or HTTP/2.0 and each line is a review.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	protocol, url, roots := os.Args[1], os.Args[2], x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(os.Args[3])))
	reviews := bytes.Split(bytes.TrimSpace(must(os.ReadFile(os.Args[4]))), []byte("\n"))
	transport := http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: protocol == "HTTP/2.0", MaxIdleConnsPerHost: 32}
	client, end := http.Client{Transport: &transport}, time.Now().Add(3*time.Second)
	var sent atomic.Int64
	var senders sync.WaitGroup
	for range 32 {
		senders.Go(func() {
			for time.Now().Before(end) {
				review := reviews[int(sent.Add(1))%len(reviews)]
				response := must(client.Post(url, "application/json", bytes.NewReader(review)))
				answer := must(io.ReadAll(response.Body))
				response.Body.Close()
				_, uid, _ := bytes.Cut(review, []byte(`"uid":"`))
				if response.Proto != protocol || !bytes.Contains(answer, uid[:36]) {
					log.Fatalf("%s %s: %s", response.Proto, response.Status, answer)
				}
			}
		})
	}
	senders.Wait()
	fmt.Println(sent.Load())
}
