package main

import (
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
)

var posts atomic.Int64

// Handler is the Go function: this very file is deployed, and this program serves it for the baselines. A GET says how many POSTs it has had.
func Handler(w http.ResponseWriter, r *http.Request) {
	text := "ok"
	if r.Method == http.MethodGet {
		text = strconv.FormatInt(posts.Load(), 10)
	} else {
		posts.Add(1)
	}
	_, _ = io.WriteString(w, text) // fails only if the caller has gone
}
