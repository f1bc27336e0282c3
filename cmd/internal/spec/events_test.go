package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readEvents(t *testing.T, text string) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "e"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	all, lines, err := ReadEvents(filepath.Join(dir, "e"))
	for _, e := range all {
		lines = append(lines, fmt.Sprint(e.ID, " ", e.Source, " ", e.Type, " ", e.Time, " ", string(e.Data)))
	}
	if err != nil {
		lines = append(lines, err.Error())
	}
	return strings.ReplaceAll(strings.Join(lines, "; "), dir+"/", "")
}

func TestEventFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	const (
		first  = `{"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "time": "2020-01-02T03:04:05Z", "data": {"a":[1]}}`
		second = `{"id": "007", "source": "/s", "type": "t"}`
		yaml   = "specversion: 1.0\nid: 1\nsource: /s\ntype: t\ntime: 2020-01-02T03:04:05Z\ndata: {a: [1]}\n---\nid: 007\nsource: /s\ntype: t\n"
		want   = `1 /s t 2020-01-02T03:04:05Z {"a":[1]}; 007 /s t  `
	)
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, text := range map[string]string{
		"lines": first + "\n\n" + second + "\n", "an array": windows("[\n" + first + ",\n" + second + "\n]\n"), "JSON with comments": "# two\n[" + first + ", # and\n" + second + "]",
		"YAML": windows(yaml), "empty documents": "---\n# nothing\n---\n" + yaml + "---\n",
		"other case": strings.NewReplacer("specversion", "specVersion", "id:", "ID:", "data", "Data").Replace(yaml),
	} {
		if got := readEvents(t, text); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
	for text, want := range map[string]string{
		strings.Replace(yaml, "time", "tiem", 1):                 "e:5: tiem is sent as an extension; did you mean time?",
		first + "\n" + strings.Replace(second, "type", "typ", 1): `e:2: typ is sent as an extension; did you mean type?; e:2: CloudEvent attribute "type"`,
		first[:40]: "e: malformed YAML", "# nothing": "e has no events", "words": "e:1: an event is a map",
	} {
		if got := readEvents(t, text); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
