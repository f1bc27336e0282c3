package client

import (
	"context"
	"net/http"
	"time"
)

// Status says what is running and what is wrong.
type Status struct {
	Info
	Servers int `json:"servers"`
	// Functions counts them by phase.
	Functions map[string]int `json:"functions"`
	Triggers  int            `json:"triggers"`
	Instances int            `json:"instances"`
	Warm      int            `json:"warm"`
	// Waiting counts the stored events that have not ended.
	Waiting     int `json:"waiting"`
	DeadLetters int `json:"deadLetters"`
	// LogStore is "bus" or "influxdb".
	LogStore   string    `json:"logStore"`
	Namespaces []string  `json:"namespaces"`
	Problems   []Problem `json:"problems"`
}

// A Problem is something that needs a person.
type Problem struct {
	// Namespace is empty if it is the platform's own.
	Namespace string `json:"namespace,omitempty"`
	Subject   string `json:"subject"`
	Message   string `json:"message"`
	Advice    string `json:"advice"`
}

// Status describes the whole installation.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/status", nil, &status)
	return status, err
}

// A Pass stands for the token that it was asked with, until it expires.
type Pass struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// ConsoleTicket returns a pass that signs one browser in, at /console/#ticket=TOKEN.
func (c *Client) ConsoleTicket(ctx context.Context) (ticket Pass, err error) {
	err = c.call(ctx, http.MethodPost, "/v1/console/tickets", nil, &ticket)
	return ticket, err
}
