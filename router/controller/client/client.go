// Package client is the Go client of Kaon's REST API.
//
// Start with client.go; resources.go has the calls that every kind shares,
// events.go those about stored events, and archives.go those about code.
// logs.go, history.go and status.go tell what has happened, and gateway.go publishes and subscribes.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/kaon-faas/kaon/storage/resource"
)

// Client calls one server. It is safe for concurrent use.
type Client struct {
	// URL is the server's API address, such as http://127.0.0.1:8081.
	URL   string
	Token string
	// HTTP is http.DefaultClient if nil.
	HTTP *http.Client
	// Warn, if set, is called with each warning about an object that was written.
	Warn func(warning string)
}

// send returns a response of status 2xx, whose body the caller must close.
func (c *Client) send(ctx context.Context, method, path, contentType string, body io.Reader, length int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.ContentLength = length
		request.Header.Set("Content-Type", contentType)
	}
	return c.do(request)
}

func (c *Client) do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+c.Token)
	transport := c.HTTP
	if transport == nil {
		transport = http.DefaultClient
	}
	response, err := transport.Do(request)
	if urlErr := new(url.Error); errors.As(err, &urlErr) {
		return nil, fmt.Errorf("reach Kaon at %s: %w", request.URL.Host, urlErr.Err)
	} else if err != nil {
		return nil, err
	}
	for _, warning := range response.Header.Values("Warning") {
		if text, err := strconv.Unquote(strings.TrimPrefix(warning, "299 - ")); err == nil && c.Warn != nil {
			c.Warn(text)
		}
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	refusal := &Error{Code: response.StatusCode}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(refusal) != nil || refusal.Message == "" {
		return nil, &Error{Code: response.StatusCode, Message: fmt.Sprintf("%s answered %s, so the address or the token may be wrong", request.URL.Host, response.Status)}
	}
	return nil, refusal
}

// call sends and receives JSON. in and out may be nil.
func (c *Client) call(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	var text []byte
	if in != nil {
		var err error
		if text, err = json.Marshal(in); err != nil {
			return err
		}
		body = bytes.NewReader(text)
	}
	response, err := c.send(ctx, method, path, "application/json", body, int64(len(text)))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(response.Body); err != nil || out == nil {
		return err
	}
	return json.Unmarshal(text, out)
}

// Info describes the server.
func (c *Client) Info(ctx context.Context) (info Info, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/info", nil, &info)
	return info, err
}

// Instances lists the instances of a function or of an environment.
func (c *Client) Instances(ctx context.Context, kind resource.Kind, key resource.Key) ([]Instance, error) {
	var list List[Instance]
	err := c.call(ctx, http.MethodGet, objectPath(kind, key)+"/instances", nil, &list)
	return list.Items, err
}
