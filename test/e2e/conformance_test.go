//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"go.yaml.in/yaml/v3"
)

// A sample is an event, and a message that carries it.
type sample struct {
	attributes map[string]string
	data       string

	kafka  bool
	header []string // names and values in turn
	body   string
}

// inEveryMode returns an event in binary and structured mode, for HTTP and NATS and for Kafka.
func inEveryMode(attributes map[string]string, data string) (all []sample) {
	whole := map[string]any{"data": data}
	if contentType := attributes["datacontenttype"]; contentType == "" || strings.Contains(contentType, "json") {
		whole["data"] = json.RawMessage(data)
	} else if strings.Contains(contentType, "octet-stream") {
		whole = map[string]any{"data_base64": []byte(data)}
	}
	web, record := sample{attributes: attributes, data: data, body: data}, sample{attributes: attributes, data: data, body: data, kafka: true}
	for name, value := range attributes {
		if whole[name] = value; name == "datacontenttype" {
			web.header, record.header = append(web.header, "Content-Type", value), append(record.header, "content-type", value)
		} else {
			web.header, record.header = append(web.header, "ce-"+name, url.PathEscape(value)), append(record.header, "ce_"+name, value)
		}
	}
	for _, binary := range []sample{web, record} {
		structured := binary
		structured.header, structured.body = []string{"content-type", "application/cloudevents+json"}, string(must(json.Marshal(whole)))
		all = append(all, binary, structured)
	}
	return all
}

func ownSamples() (all []sample) {
	for contentType, data := range map[string]string{
		"": `{"a":[1]}`, "application/vnd.shop+json": `{"big":12345678901234567890}`, "text/plain; charset=utf-8": "Grüße 🌍\r\n",
		"application/xml": "<a>&amp;</a>", "application/octet-stream": "\x00\xff\r\n",
	} {
		attributes := map[string]string{
			"specversion": "1.0", "id": "a b/é", "source": "urn:shop:1", "type": "order.placed", "time": "2018-04-05T03:56:24.120+02:00",
			"subject": `100% "sure"`, "dataschema": "https://shop.example/schema#v1", "note": "{\"two\": \"lines\"}\n",
		}
		if contentType != "" {
			attributes["datacontenttype"] = contentType
		}
		all = append(all, inEveryMode(attributes, data)...)
	}
	return all
}

// yamlSamples reads the conformance suite's lists of events.
func yamlSamples(t *testing.T, file string) (all []sample) {
	for decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile(file)))); ; {
		var event struct {
			Context struct {
				Core       map[string]string `yaml:",inline"`
				Extensions map[string]string `yaml:"Extensions"`
			} `yaml:"ContextAttributes"`
			Data string `yaml:"Data"`
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return all
		} else {
			check(t, err)
		}
		maps.Copy(event.Context.Core, event.Context.Extensions)
		all = append(all, inEveryMode(event.Context.Core, event.Data)...)
	}
}

// featureSamples reads the conformance suite's scenarios: a message, its attributes and its data, for each example of a content type.
func featureSamples(file string) (all []sample) {
	find := func(pattern, text string) (pairs []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			pairs = append(pairs, match[1:]...)
		}
		return pairs
	}
	const row = `(?m)^ *\| +([a-z_-]+) \| (.+?) +\|$`
	for _, outline := range strings.Split(string(must(os.ReadFile(file))), "Scenario")[1:] {
		outline, examples, _ := strings.Cut(outline, "Examples:")
		contentTypes := find(`\| (application/.+?) +\|`, examples)
		for i := range max(1, len(contentTypes)) {
			text := outline
			if len(contentTypes) > 0 {
				text = strings.ReplaceAll(outline, "<contentType>", contentTypes[i])
			}
			given, then, _ := strings.Cut(text, "Then the attributes")
			s := sample{attributes: map[string]string{}, kafka: strings.Contains(given, "Kafka"), data: strings.Split(then, `"""`)[1], body: strings.Split(given, `"""`)[1]}
			if s.header = find(row, given); !s.kafka {
				var head string
				head, s.body, _ = strings.Cut(s.body, "\n\n")
				s.header = find(`(?m)^ +(ce-\w+|Content-Type): (.+)$`, head)
			}
			for pairs := find(row, then); len(pairs) > 0; pairs = pairs[2:] {
				s.attributes[pairs[0]] = pairs[1]
			}
			all = append(all, s)
		}
	}
	return all
}

// CLOUDEVENTS_CONFORMANCE may name a folder with the .yaml and .feature files of github.com/cloudevents/conformance, whose cases are then added.
func TestEventsReachAFunctionIntact(t *testing.T) {
	k, b := start(t, "--duplicate-window", "1ns"), startKafka(t)
	samples := ownSamples()
	if dir := os.Getenv("CLOUDEVENTS_CONFORMANCE"); dir != "" {
		own := len(samples)
		for _, file := range must(filepath.Glob(filepath.Join(dir, "*.yaml"))) {
			samples = append(samples, yamlSamples(t, file)...)
		}
		for _, file := range must(filepath.Glob(filepath.Join(dir, "*.feature"))) {
			samples = append(samples, featureSamples(file)...)
		}
		equal(t, "the folder has cases", len(samples) > own, true)
		t.Logf("%d messages from %s", len(samples)-own, dir)
	}
	f := k.sink("f", nil)
	k.do("mqt create --function f --topic in")
	k.do(b.trigger("g"))
	js, closeBus := connect(t, k.main.bus)
	defer closeBus()
	for _, s := range samples {
		overNATS := func() {
			msg := &nats.Msg{Subject: "kaon.default.topic.in", Header: nats.Header{}, Data: []byte(s.body)}
			for i := 0; i < len(s.header); i += 2 {
				msg.Header.Set(s.header[i], s.header[i+1])
			}
			must(js.PublishMsg(t.Context(), msg))
		}
		ways := map[string]func(){"the gateway": func() { k.post("in", s.body, s.header...).is(t, 202) }, "NATS": overNATS}
		structured := strings.Contains(strings.Join(s.header, " "), "cloudevents+json")
		if s.kafka {
			ways = map[string]func(){"Kafka": func() { b.produce(0, "", s.body, s.header...) }}
		} else if structured {
			ways["a batch"] = func() { k.post("in", "["+s.body+"]", "Content-Type", "application/cloudevents-batch+json").is(t, 202) }
		} else {
			ways["an asynchronous call"] = func() { k.call("POST", "/f", s.body, append(s.header, "Prefer", "respond-async")...).is(t, 202) }
		}
		for way, send := range ways {
			n := len(f.all())
			send()
			s.check(t, fmt.Sprintf("%s over %s, structured %v", s.attributes["id"], way, structured), f.await(n + 1)[n], structured)
		}
	}
}

func (s sample) check(t *testing.T, what string, d *delivery, structured bool) {
	t.Helper()
	for name, want := range s.attributes {
		if name == "datacontenttype" {
			equal(t, what+": "+name, d.get("Content-Type"), want)
		} else if name != "key" { // the heading of a scenario's table
			equal(t, what+": "+name, d.attribute(name), want)
		}
	}
	// A scenario gives its data as JSON to be equal to, as does structured mode.
	var got, want any
	if isJSON := strings.Contains(cmp.Or(s.attributes["datacontenttype"], "json"), "json"); isJSON && (structured || s.data != s.body) && d.body != s.data {
		check(t, errors.Join(json.Unmarshal([]byte(d.body), &got), json.Unmarshal([]byte(s.data), &want)))
		equal(t, what+": data "+d.body, reflect.DeepEqual(got, want) && strings.Contains(d.body, "12345678901234567890") == strings.Contains(s.data, "12345678901234567890"), true)
	} else {
		equal(t, what+": data", d.body, s.data)
	}
}
