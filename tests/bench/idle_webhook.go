// A webhook that does nothing: it finds the review's UID and allows it. Arguments: ADDRESS CERTIFICATE KEY.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	allow := func(response http.ResponseWriter, request *http.Request) {
		review, _ := io.ReadAll(request.Body)
		_, rest, _ := bytes.Cut(review, []byte(`"uid":"`))
		uid, _, _ := bytes.Cut(rest, []byte(`"`))
		response.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(response, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"%s","allowed":true}}`, uid)
	}
	log.Fatal(http.ListenAndServeTLS(os.Args[1], os.Args[2], os.Args[3], http.HandlerFunc(allow)))
}
