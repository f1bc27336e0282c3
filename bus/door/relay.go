package door

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxPayload is the embedded server's.
const maxPayload = 1 << 20

// A message is a PUB or an HPUB.
type message struct {
	subject, reply string
	header, data   []byte
}

// relayUp writes anew each operation that it lets through, so that the server cannot read one differently.
func (v *visit) relayUp(r *rules) {
	out := bufio.NewWriterSize(v.server, bufferSize)
	for v.fromClient.Buffered() > 0 || out.Flush() == nil {
		line, err := v.fromClient.ReadSlice('\n')
		words := strings.Fields(string(line))
		if err != nil {
			return
		} else if len(words) == 0 {
			continue
		}
		switch verb := strings.ToUpper(words[0]); {
		case verb == "SUB" && len(words) > 2:
			subject, allowed := r.subscription(words[1])
			if !allowed {
				v.refuse("Permissions Violation for Subscription to %q", words[1])
				continue
			}
			words[1] = subject
			fallthrough
		case verb == "PING", verb == "PONG", verb == "UNSUB":
			_, _ = out.WriteString(strings.Join(words, " ") + "\r\n") // Flush tells of a failure
		case verb == "PUB", verb == "HPUB":
			m, err := readMessage(v.fromClient, words[1:], verb == "HPUB")
			if err != nil {
				v.refuse("%v", err)
				return
			} else if subject := m.subject; r.publication(m) {
				m.writeTo(out)
			} else {
				v.refuse("Permissions Violation for Publish to %q", subject)
			}
		default:
			v.refuse("Unknown Protocol Operation")
			return
		}
	}
}

var errMalformed = errors.New("a message is malformed, or over the maximum payload")

func readMessage(r *bufio.Reader, words []string, hasHeader bool) (*message, error) {
	sizes := make([]uint64, 1, 2) // of all, and of the header
	if hasHeader {
		sizes = sizes[:2]
	}
	if n := len(words) - len(sizes); n != 1 && n != 2 {
		return nil, errMalformed
	}
	for i := range sizes {
		var err error
		if sizes[i], err = strconv.ParseUint(words[len(words)-1-i], 10, 32); err != nil || sizes[i] > min(sizes[0], maxPayload) {
			return nil, errMalformed
		}
	}
	text := make([]byte, sizes[0]+2)
	if _, err := io.ReadFull(r, text); err != nil || !bytes.HasSuffix(text, []byte("\r\n")) {
		return nil, errMalformed
	}
	split := sizes[:2][1]
	m := &message{subject: words[0], header: text[:split], data: text[split:sizes[0]]}
	if len(words)-len(sizes) == 2 {
		m.reply = words[1]
	}
	return m, nil
}

func (m *message) writeTo(w *bufio.Writer) {
	if subjects := strings.TrimSpace(m.subject + " " + m.reply); len(m.header) == 0 {
		fmt.Fprintf(w, "PUB %s %d\r\n%s\r\n", subjects, len(m.data), m.data)
	} else {
		fmt.Fprintf(w, "HPUB %s %d %d\r\n%s%s\r\n", subjects, len(m.header), len(m.header)+len(m.data), m.header, m.data)
	}
}

// relayDown gives a guest's inboxes the names that it knows them by.
func (v *visit) relayDown(r *rules) {
	for out := new(bytes.Buffer); ; {
		line, err := v.fromServer.ReadString('\n')
		if verb, rest, _ := strings.Cut(line, " "); err == nil && (verb == "MSG" || verb == "HMSG") {
			if inbox, own := strings.CutPrefix(rest, r.inboxes); own {
				rest = inboxPrefix + inbox
			}
			size, _ := strconv.ParseInt(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 10, 64) // the server wrote it
			out.WriteString(verb + " " + rest)
			_, err = io.CopyN(out, v.fromServer, size+2)
		} else {
			out.WriteString(line)
		}
		if err == nil && (v.fromServer.Buffered() == 0 || out.Len() > bufferSize) {
			_, err = out.WriteTo(v)
		}
		if err != nil {
			return
		}
	}
}
