package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"go.yaml.in/yaml/v3"

	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/events/binding"
)

// A written is an event as a file has it.
type written struct {
	members map[string]json.RawMessage
	// at gives the file and the line of a key.
	at func(key string) string
}

// ReadEvents reads structured CloudEvents: JSON objects, arrays or lines, or YAML documents or lists.
// Keys match in any case, and specversion and id may be left out.
func ReadEvents(file string) (all []events.Event, warnings []string, _ error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	found, err := jsonEvents(file, bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil && !strings.Contains(strings.ToLower(filepath.Ext(file)), "json") {
		found, err = yamlEvents(file, text)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, w := range found {
		members := map[string]any{"specversion": "1.0", "id": uuid.NewString()}
		for _, key := range slices.Sorted(maps.Keys(w.members)) {
			name := strings.ToLower(key)
			if members[name] = w.members[key]; name == "specversion" && string(w.members[key]) == "1" { // which is what YAML makes of 1.0
				members[name] = "1.0"
			} else if meant := nearestAttribute(name); meant != "" {
				warnings = append(warnings, fmt.Sprintf("%s: %s is sent as an extension; did you mean %s?", w.at(key), key, meant))
			}
		}
		var e events.Event
		var whole bytes.Buffer
		encoder := json.NewEncoder(&whole)
		encoder.SetEscapeHTML(false)
		if err := cmp.Or(encoder.Encode(members), e.UnmarshalJSON(whole.Bytes()), binding.Check(&e)); err != nil {
			_, quoted, _ := strings.Cut(err.Error(), `attribute "`)
			key, _, _ := strings.Cut(quoted, `"`)
			if w.members[key] == nil {
				key = ""
			}
			return nil, warnings, fmt.Errorf("%s: %w", w.at(key), err)
		}
		all = append(all, e)
	}
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("%s has no events", file)
	}
	return all, warnings, nil
}

func jsonEvents(file string, text []byte) (all []written, _ error) {
	line := func(offset int) string {
		return fmt.Sprint(file, ":", 1+bytes.Count(text[:min(offset, len(text))], []byte("\n")))
	}
	malformed := func(start int, err error) error {
		// A decoder counts from where it last was, so the text is scanned again for the place.
		if syntax := new(json.SyntaxError); errors.As(json.Unmarshal(text[start:], new(any)), &syntax) {
			start += int(syntax.Offset) - 1
		}
		return fmt.Errorf("%s: malformed JSON: %w", line(max(start, 0)), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		if err := json.Unmarshal(text, new([]map[string]json.RawMessage)); err != nil {
			return nil, malformed(0, err)
		}
		_, _ = decoder.Token() // it is that bracket
	}
	for decoder.More() {
		start := int(decoder.InputOffset())
		w := written{at: func(key string) string { return line(start + max(bytes.Index(text[start:], []byte(`"`+key)), 0)) }}
		if err := decoder.Decode(&w.members); err != nil {
			return nil, malformed(start, err)
		}
		all = append(all, w)
	}
	return all, nil
}

func yamlEvents(file string, text []byte) (all []written, _ error) {
	documents, err := parseDocuments(file, text)
	for _, doc := range documents {
		items := []*yaml.Node{doc.root}
		if doc.root.Kind == yaml.SequenceNode {
			items = doc.root.Content
		}
		for _, item := range items {
			doc := document{file, item}
			w := written{at: func(key string) string { return doc.at(key) }}
			if id, _ := doc.find("id"); id != nil && id.Kind == yaml.ScalarNode {
				id.Tag = "!!str"
			}
			if item.Kind != yaml.MappingNode {
				return nil, fmt.Errorf("%s: an event is a map of its attributes and its data", doc.at())
			} else if _, err := doc.decode(&w.members); err != nil {
				return nil, err
			}
			for key := range w.members {
				if data, _ := doc.find(key); data != nil && strings.EqualFold(key, "data") {
					w.members[key] = asTyped(data)
				}
			}
			all = append(all, w)
		}
	}
	return all, err
}

// asTyped returns YAML as JSON, with its order and its digits. What JSON would not take for a number, such as 01234, is text.
func asTyped(node *yaml.Node) json.RawMessage {
	var parts [][]byte
	for _, child := range node.Content {
		parts = append(parts, asTyped(child))
	}
	switch {
	case node.Alias != nil:
		return asTyped(node.Alias)
	case node.Kind == yaml.SequenceNode:
		return fmt.Appendf(nil, "[%s]", bytes.Join(parts, []byte(",")))
	case node.Kind == yaml.MappingNode:
		var members [][]byte
		for pair := range slices.Chunk(parts, 2) {
			members = append(members, bytes.Join(pair, []byte(":")))
		}
		return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
	case node.Tag == "!!null":
		return []byte("null")
	case node.Tag != "!!str" && json.Valid([]byte(strings.ToLower(node.Value))):
		return []byte(strings.ToLower(node.Value))
	}
	text, _ := json.Marshal(node.Value) // text always marshals
	return text
}

// nearestAttribute returns the attribute that a name is one slip away from, or "".
func nearestAttribute(name string) string {
	known := strings.Fields("specversion source type subject time data data_base64 datacontenttype dataschema partitionkey notbefore correlationid causationid traceparent")
	for _, other := range known {
		a, b := name, other
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
		if (len(a) <= 1 && len(b) <= 1 || swapped) && !slices.Contains(known, name) {
			return other
		}
	}
	return ""
}
