package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

// A change is the writes of one command. The store has no transactions, so if
// the command fails they are undone one by one.
type change struct {
	*app
	api      *client.Client
	undo     []func(context.Context) error
	messages []string
}

// change runs do, and prints its messages if it succeeds.
func (a *app) change(ctx context.Context, do func(*change) error) error {
	c := &change{app: a, api: a.client()}
	err := do(c)
	if err == nil {
		for _, message := range c.messages {
			a.say("%s", message)
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	for _, undo := range slices.Backward(c.undo) {
		if undoErr := undo(ctx); undoErr != nil {
			return fmt.Errorf("%w; undoing the change failed too: %w", err, undoErr)
		}
	}
	if load, build := new(client.LoadError), new(client.BuildError); errors.As(err, &load) || errors.As(err, &build) {
		return fmt.Errorf("%w; nothing was changed", err)
	} else if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; nothing was changed")
	}
	return err
}

func (c *change) say(format string, args ...any) {
	c.messages = append(c.messages, fmt.Sprintf(format, args...))
}

func create[T resource.Object](ctx context.Context, c *change, obj T) (T, error) {
	stored, err := client.Create(ctx, c.api, obj)
	if err == nil {
		c.undo = append(c.undo, func(ctx context.Context) error { return c.api.Delete(ctx, obj.ResourceKind(), resource.KeyOf(obj)) })
	}
	return stored, err
}

func update[T resource.Object](ctx context.Context, c *change, key resource.Key, edit func(T) error) (T, error) {
	var before T
	stored, err := client.Edit(ctx, c.api, key, func(obj T) error {
		before = resource.Clone(obj)
		return edit(obj)
	})
	if err != nil {
		return stored, err
	}
	c.undo = append(c.undo, func(ctx context.Context) error {
		_, err := client.Edit(ctx, c.api, key, func(obj T) error {
			if resource.Stamp(obj) == resource.Stamp(stored) { // else somebody has changed it since, and their change stands
				before.SetResourceVersion(obj.GetResourceVersion())
				reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(before).Elem())
			}
			return nil
		})
		return err
	})
	return stored, nil
}

// awaitLoaded waits until the functions serve their current code. If the change
// is undone, it also waits for them to report their earlier state again.
func (c *change) awaitLoaded(ctx context.Context, namespace string, functions ...string) error {
	if c.noWait {
		return nil
	}
	c.undo = slices.Insert(c.undo, 0, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		for _, name := range functions {
			_ = c.api.WaitLoaded(ctx, resource.Key{Namespace: namespace, Name: name}) // whatever it says is how things were
		}
		return nil
	})
	if onTerminal() {
		defer time.AfterFunc(3*time.Second, func() {
			fmt.Fprintln(os.Stderr, "Waiting for the code to load; the server's terminal shows its output.")
		}).Stop()
	}
	for _, name := range functions {
		if err := c.api.WaitLoaded(ctx, resource.Key{Namespace: namespace, Name: name}); err != nil {
			return err
		}
	}
	return nil
}

// valid checks objects before the first of them is written.
func valid(objects ...resource.Object) error {
	for _, obj := range objects {
		obj.Default()
		if err := obj.Validate(); err != nil {
			return err
		}
	}
	return nil
}
