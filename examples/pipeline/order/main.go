// Command order publishes an order to the pipeline example, and waits for its own outcome.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/router/controller/client"
)

func main() {
	item := flag.String("item", "tea", "what to order")
	quantity := flag.Int("quantity", 1, "how many")
	flag.Parse()
	if err := order(*item, *quantity); err != nil {
		fmt.Fprintln(os.Stderr, "order:", err)
		os.Exit(1)
	}
}

func order(item string, quantity int) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	gateway := &client.Gateway{URL: cmp.Or(os.Getenv("KAON_GATEWAY_URL"), "http://127.0.0.1:8080"), Token: os.Getenv("KAON_TOKEN")}
	data, err := json.Marshal(map[string]any{"item": item, "quantity": quantity})
	if err != nil {
		return err
	}
	receipt, err := gateway.Publish(ctx, "orders", &events.Event{Type: "order.placed", DataContentType: "application/json", Data: data})
	if err != nil {
		return err
	}

	// Reading from the order's cursor misses no outcome, however quick. All that follows from the order has its id as correlationid.
	mine := client.Subscription{Topic: "outcomes", From: receipt.Cursor, Filter: map[string]string{events.CorrelationID: receipt.ID}}
	done := errors.New("done")
	err = gateway.Subscribe(ctx, mine, func(e events.Event) error {
		if e.Type == events.TypeFunctionFailed {
			return fmt.Errorf("%s gave up: %s", e.Source, e.Extensions["errormessage"])
		}
		fmt.Printf("%s: %s\n", e.Type, e.Data)
		return done
	})
	if errors.Is(err, done) {
		return nil
	}
	return err
}
