// This function writes down each event once it has worked on it. It is the only witness of what ran.
package main

import (
	"net/http"
	"os"
	"time"
)

var ran, _ = os.OpenFile(os.Getenv("RAN"), os.O_APPEND|os.O_WRONLY, 0)

func Handler(w http.ResponseWriter, r *http.Request) {
	time.Sleep(2 * time.Millisecond)
	if _, err := ran.WriteString(r.Header.Get("Ce-Id") + "\n"); err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
}
