package events

import (
	"iter"
	"net/url"
	"strconv"
	"strings"
)

// Headers yields the event's attributes as the headers of binary mode, which
// HTTP and NATS share: "content-type", and the rest as percent-encoded "ce-*".
func (e *Event) Headers() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for name, value := range e.Attributes() {
			if name != "datacontenttype" {
				value = percentEncode(value)
			}
			if !yield(headerName(name), value) {
				return
			}
		}
	}
}

// SetHeader is the inverse of Headers, for one header in any case. It ignores
// headers that carry no attribute, and fails only on a spec version other than 1.0.
func (e *Event) SetHeader(name, value string) error {
	if strings.EqualFold(name, "content-type") {
		e.DataContentType = value
		return nil
	}
	if len(name) < 3 || !strings.EqualFold(name[:3], "ce-") {
		return nil
	}
	name, value = strings.ToLower(name[3:]), percentDecode(value)
	if name == "specversion" {
		return checkSpecVersion(value)
	}
	e.SetAttribute(name, value)
	return nil
}

// headerName spares the attributes that every event has an allocation.
func headerName(attribute string) string {
	switch attribute {
	case "specversion":
		return "ce-specversion"
	case "id":
		return "ce-id"
	case "source":
		return "ce-source"
	case "type":
		return "ce-type"
	case "time":
		return "ce-time"
	case "datacontenttype":
		return "content-type"
	}
	return "ce-" + attribute
}

func needsEncoding(c byte) bool { return c <= ' ' || c > '~' || c == '"' || c == '%' }

func percentEncode(value string) string {
	plain := 0
	for plain < len(value) && !needsEncoding(value[plain]) {
		plain++
	}
	if plain == len(value) {
		return value
	}
	const hex = "0123456789ABCDEF"
	encoded := make([]byte, 0, len(value)+16)
	for _, c := range []byte(value) {
		if needsEncoding(c) {
			encoded = append(encoded, '%', hex[c>>4], hex[c&15])
		} else {
			encoded = append(encoded, c)
		}
	}
	return string(encoded)
}

// percentDecode keeps a value whose escapes are malformed as it is, because
// several SDKs send "100%" without encoding it.
func percentDecode(value string) string {
	if strings.HasPrefix(value, `"`) {
		if unquoted, err := strconv.Unquote(value); err == nil {
			value = unquoted
		}
	}
	if !strings.Contains(value, "%") {
		return value
	} else if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}
