// Package lenient reads JSON into a struct as Fission does, with keys in any
// case and unknown ones ignored, but says what it ignored.
package lenient

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A Path leads to a value by keys and list indexes.
type Path []string

func (p Path) String() string { return strings.Join(p, ".") }

// TypeError is a value of the wrong type.
type TypeError struct {
	Path       Path
	Want, Have string
}

func (e *TypeError) Error() string {
	if len(e.Path) == 0 {
		return fmt.Sprintf("expected %s, not %s", e.Want, e.Have)
	}
	return fmt.Sprintf("%s: must be %s, not %s", e.Path, e.Want, e.Have)
}

// Decode fills into, and returns the paths of the keys that match no field.
func Decode(text []byte, into any) (unknown []Path, err error) {
	var generic any
	if err := json.Unmarshal(text, &generic); err != nil {
		return nil, fmt.Errorf("malformed JSON: %w", err)
	}
	var mismatch *json.UnmarshalTypeError
	if err := json.Unmarshal(text, into); errors.As(err, &mismatch) {
		have, _, _ := strings.Cut(mismatch.Value, " ")
		return nil, &TypeError{Path: strings.FieldsFunc(mismatch.Field, func(r rune) bool { return r == '.' }), Want: describe(mismatch.Type), Have: jsonTypes[have]}
	} else if err != nil {
		return nil, err
	}
	walk(generic, reflect.TypeOf(into), nil, &unknown)
	return unknown, nil
}

var jsonTypes = map[string]string{"string": "text", "number": "this number", "bool": "true or false", "array": "a list", "object": "a map"}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text, in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map"
	}
	return "a whole number"
}

func walk(value any, t reflect.Type, at Path, unknown *[]Path) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if t.Kind() == reflect.Slice {
				walk(item, t.Elem(), append(slices.Clip(at), strconv.Itoa(i)), unknown)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			path := append(slices.Clip(at), key)
			if t.Kind() == reflect.Map {
				walk(value[key], t.Elem(), path, unknown)
			} else if t.Kind() != reflect.Struct {
				return
			} else if field := fieldType(t, key); field != nil {
				walk(value[key], field, path, unknown)
			} else {
				*unknown = append(*unknown, path)
			}
		}
	}
}

func fieldType(t reflect.Type, key string) reflect.Type {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct {
			if inner := fieldType(field.Type, key); inner != nil {
				return inner
			}
		} else if strings.EqualFold(name, key) || name == "" && strings.EqualFold(field.Name, key) {
			return field.Type
		}
	}
	return nil
}
