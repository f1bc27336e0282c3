//go:build linux

package e2e

import (
	"cmp"
	"flag"
	"os/exec"
	"sync/atomic"
	"testing"
)

var screenshots = flag.String("screenshots", "", "a folder for the console test's pictures")

func TestTheConsoleInABrowser(t *testing.T) {
	if *secondGateway {
		t.Skip("the console uses the API alone")
	}
	k := startLocal(t, plain) // since the browser drops its requests whenever a pod's network interface comes or goes
	k.do("fn create --name greet --url /greet --code " + write(t, "f.js", `// <img src=x onerror=alert(1)>
module.exports = async ({ request }) => {
  console.log("greeting", String(request.rawBody));
  return { status: 200, body: "Hello, " + request.rawBody };
};
`))
	var refused atomic.Bool
	audit := k.sink("audit", func(d *delivery) {
		if !refused.Swap(true) {
			d.answer(400, "<b>refused</b>")
		}
	})
	k.publish("people", "before any trigger")
	k.do("tt create --name nightly --function greet --cron", "0 3 * * *")
	k.do("tt pause --name nightly")
	k.do("tt create --name yearly --function audit --cron @yearly")
	g := newGate(t)
	g.open()
	k.source("built", gated(t, g, "one"))
	k.do("mqt create --name first --function built --topic quiet --resptopic between --errortopic last") // an edge that passes two columns
	k.do("mqt create --name second --function audit --topic between --resptopic last")

	var browser string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if path, err := exec.LookPath(name); err == nil {
			browser = path
		}
	}
	k.outside("node", "testdata/console.js", cmp.Or(browser, "chromium"), plainBinary, *screenshots)
	k.settle(0)
	equal(t, "what the second function got", audit.bodies(), "Hello, <img src=x onerror=alert(1)> Hello, <img src=x onerror=alert(1)>")
}
