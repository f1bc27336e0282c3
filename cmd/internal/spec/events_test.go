package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readEvents(t *testing.T, name, text string) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	all, lines, err := ReadEvents(filepath.Join(dir, name))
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
		if got := readEvents(t, "e", text); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
	for text, want := range map[string]string{
		strings.Replace(yaml, "time", "tmie", 1):                                                          "e:5: tmie is sent as an extension; did you mean time?",
		first + "\n" + strings.Replace(second, "type", "typ", 1):                                          `e:2: typ is sent as an extension; did you mean type?; e:2: CloudEvent attribute "type"`,
		"{id: 1, source: /s, type: t, data: {z: 01234, big: 12345678901234567890123, a: [True, ~, '1']}}": `1 /s t  {"z":"01234","big":12345678901234567890123,"a":[true,null,"1"]}`,
		strings.Replace(yaml, "2020-01-02T", "noon", 1):                                                   `e:5: CloudEvent attribute "time"`,
		first[:40]: "e: malformed YAML", "# nothing": "e has no events", "words": "e:1: an event is a map",
	} {
		if got := readEvents(t, "e", text); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := readEvents(t, "e.jsonl", first+"\n"+strings.Replace(second, `"t"`, "NaN", 1)); !strings.HasPrefix(got, "e.jsonl:2: malformed JSON") {
		t.Errorf("got %s", got)
	}
}
