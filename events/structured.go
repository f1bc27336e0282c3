package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// IsStructured reports whether a message of this content type holds one whole
// event as JSON.
func IsStructured(contentType string) bool {
	return hasPrefixFold(contentType, event.ApplicationCloudEventsJSON)
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// MarshalJSON writes the event in structured mode. Its data is JSON or text
// where the content type says so and the bytes agree, and otherwise base64.
func (e Event) MarshalJSON() ([]byte, error) {
	members := map[string]any{}
	for name, value := range e.Attributes() {
		members[name] = value
	}
	switch text := utf8.Valid(e.Data); {
	case len(e.Data) == 0:
	case text && isJSON(e.DataContentType) && json.Valid(e.Data) && string(bytes.TrimSpace(e.Data)) != "null":
		members["data"] = json.RawMessage(e.Data)
	case text && isText(e.DataContentType):
		members["data"] = string(e.Data)
	default:
		members["data_base64"] = e.Data
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(members)
	return bytes.TrimSpace(out.Bytes()), err
}

// UnmarshalJSON reads an event in structured mode and validates it. JSON data
// keeps its bytes, white space included.
func (e *Event) UnmarshalJSON(text []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &members); err != nil {
		return fmt.Errorf("a structured CloudEvent must be a JSON object: %w", err)
	}
	maps.DeleteFunc(members, func(_ string, raw json.RawMessage) bool { return string(raw) == "null" })
	*e = Event{}
	version := ""
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if name == "data" || name == "data_base64" {
			continue
		}
		value, err := attributeText(members[name], name == "specversion" || e.core(name) != nil)
		switch {
		case err != nil:
			return invalid(name, "%v", err)
		case name == "specversion":
			version = value
		default:
			e.SetAttribute(name, value)
		}
	}
	if err := checkSpecVersion(version); err != nil {
		return err
	}
	if err := e.setData(members["data"], members["data_base64"]); err != nil {
		return err
	}
	return e.Validate()
}

// attributeText gives the canonical string form of an attribute's JSON value.
func attributeText(raw json.RawMessage, mustBeString bool) (string, error) {
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		return "", err
	}
	if text, ok := value.(string); ok {
		return text, nil
	}
	if mustBeString {
		return "", errors.New("must be a string")
	}
	if _, isNumber := value.(float64); isNumber {
		if _, err := strconv.ParseInt(string(raw), 10, 32); err != nil {
			return "", errors.New("must be a string, a boolean or a 32-bit integer")
		}
	}
	text, err := types.Format(value)
	if err != nil {
		return "", errors.New("must be a string, a boolean or a 32-bit integer")
	}
	return text, nil
}

func (e *Event) setData(data, base64 json.RawMessage) error {
	switch {
	case data != nil && base64 != nil:
		return invalid("data_base64", `must not be given together with "data"`)
	case base64 != nil:
		if json.Unmarshal(base64, &e.Data) != nil {
			return invalid("data_base64", "must be a base64 string")
		}
	case data == nil:
	case e.DataContentType == "":
		e.DataContentType, e.Data = event.ApplicationJSON, bytes.Clone(data)
	case isJSON(e.DataContentType):
		e.Data = bytes.Clone(data)
	default:
		var text string
		if json.Unmarshal(data, &text) != nil {
			return invalid("data", "must be a string when datacontenttype is %q", e.DataContentType)
		}
		e.Data = []byte(text)
	}
	return nil
}

func isJSON(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType)
	return strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

func isText(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType)
	return !isJSON(contentType) && (strings.HasPrefix(media, "text/") || strings.HasSuffix(media, "xml") || media == "application/x-www-form-urlencoded")
}
