//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"
)

// A fault does its harm and undoes it. Getting going again is then up to Kaon.
type fault struct {
	name  string
	cause func() error
}

// A lease lasts 10 s, so a long outage has it expire.
const short, long = time.Second, 12 * time.Second

func (s *site) faults() []fault {
	all := []fault{
		{"kill the server", func() error { return s.restart(s.holder(), syscall.SIGKILL) }},
		{"stop the server", func() error { return s.restart(s.holder(), syscall.SIGTERM) }},
		{"pause the server", func() error { return s.pause(short, s.holder().cmd.Process.Pid) }},
		{"kill the instances", func() error { signal(syscall.SIGKILL, s.holder().instances()...); return nil }},
		{"pause the instances", func() error { return s.pause(short, s.holder().instances()...) }},
	}
	switch {
	case s.disk != "":
		return append(all, fault{"fill the disk", s.fillDisk})
	case s.nats != nil:
		return append(all, fault{"kill NATS", func() error { return s.restart(s.nats, syscall.SIGKILL) }}, fault{"stop NATS", func() error { return s.restart(s.nats, syscall.SIGINT) }})
	}
	return []fault{
		all[0],
		{"cut off the holder", func() error { return s.partition(s.holder(), long) }},
		{"cut off any server briefly", func() error { return s.partition(s.servers[s.random.IntN(3)], 3*short) }},
		{"pause the holder past its lease", func() error { return s.pause(long, s.holder().cmd.Process.Pid) }},
		{"kill any server", func() error { return s.restart(s.servers[s.random.IntN(3)], syscall.SIGKILL) }},
	}
}

func signal(which syscall.Signal, pids ...int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, which) // fails only if it has just exited
	}
}

// wait takes from one to one and a half times as long as it is told.
func (s *site) wait(d time.Duration) { time.Sleep(d + time.Duration(s.random.Int64N(int64(d/2)))) }

// holder is the server with the most instances.
func (s *site) holder() *node {
	return slices.MaxFunc(s.servers, func(a, b *node) int { return len(a.instances()) - len(b.instances()) })
}

func (s *site) restart(n *node, how syscall.Signal) error {
	n.end(how)
	s.wait(short / 5)
	if err := n.start(); err != nil || n == s.nats {
		return err
	}
	return s.awaitReady(n)
}

func (s *site) pause(d time.Duration, pids ...int) error {
	signal(syscall.SIGSTOP, pids...)
	s.wait(d)
	signal(syscall.SIGCONT, pids...)
	return nil
}

// partition drops all that passes between a server and the other two. Publishers can still reach it.
func (s *site) partition(n *node, d time.Duration) error {
	route := func(verb string) (err error) {
		i := slices.Index(s.servers, n)
		for j, other := range s.servers {
			if other != n {
				err = cmp.Or(err, shell(fmt.Sprintf("ip -n s%d route %s blackhole %s && ip -n s%d route %[2]s blackhole %[5]s", i, verb, other.host, j, n.host)))
			}
		}
		return err
	}
	err := route("add")
	s.wait(d)
	return cmp.Or(err, route("delete"), s.awaitReady(n))
}

// fillDisk takes all of the room, and whatever more the server frees.
func (s *site) fillDisk() error {
	filler, err := os.Create(s.disk + "/filler")
	if err != nil {
		return err
	}
	var size int64
	for range 10 {
		for step := int64(64 << 20); step >= 4096; {
			if syscall.Fallocate(int(filler.Fd()), 0, size, step) == nil {
				size += step
			} else {
				step /= 4
			}
		}
		s.wait(short / 10)
	}
	// Landlock holds on to the files beside a data folder, so removing this one would not free its room.
	return errors.Join(filler.Truncate(0), filler.Close(), os.Remove(filler.Name()))
}
