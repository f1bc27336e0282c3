package cli

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/cmd/internal/server"
	"github.com/kaon-faas/kaon/cmd/internal/spec"
	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

// lookEvery is how often a project's files are checked. Looking, unlike
// notifications, works on every file system and with every editor's way of saving.
const lookEvery = 300 * time.Millisecond

// project is the spec folder that "kaon up DIR" follows.
type project struct {
	*app
	dir    string
	folder *spec.Folder // as last found valid
	seen   string
}

func newProject(a *app, dir string, folder *spec.Folder) *project {
	return &project{app: a, dir: dir, folder: folder, seen: folder.Fingerprint()}
}

// follow applies the folder, and again after each edit, until ctx ends. Only the first time is a problem fatal.
func (p *project) follow(ctx context.Context, s *server.Server) error {
	api := &client.Client{URL: s.APIURL, Token: s.Token, Warn: p.warn, HTTP: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	if err := p.apply(ctx, api); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	p.announce(s, p.folder.Routes())
	for previous := p.seen; ; {
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return nil
		}
		// Waiting until two looks agree keeps a half-saved file from being applied.
		now := p.folder.Fingerprint()
		if settled := now == previous; settled && now != p.seen {
			p.seen = now
			p.reload(ctx, api)
		}
		previous = now
	}
}

func (p *project) reload(ctx context.Context, api *client.Client) {
	folder, err := spec.Read(p.dir, p.namespace)
	if err == nil {
		p.folder = folder
		err = p.apply(ctx, api)
	}
	if err != nil && ctx.Err() == nil {
		p.problem(err)
	}
}

func (p *project) apply(ctx context.Context, api *client.Client) error {
	for _, warning := range p.folder.Warnings {
		p.warn(warning)
	}
	result, err := p.folder.Apply(ctx, api)
	for _, line := range result.Summary {
		p.say("%s", line)
	}
	if err == nil && len(result.Summary) == 0 {
		p.say("Everything up to date.")
	}
	for _, failure := range result.Failures {
		p.problem(failure)
	}
	return err
}

func (p *project) problem(err error) {
	fmt.Fprintln(p.errOut, "Error:", logging.Printable(err.Error()))
}

// announce says where the server is, and what to try.
func (a *app) announce(s *server.Server, routes []*resource.HTTPTrigger) {
	limits := fmt.Sprintf("%d instances", s.MaxInstances)
	if s.NATSURL == "" {
		limits += ", " + (*size)(&s.MaxStorage).String() + " of storage"
	}
	text := fmt.Sprintf("Kaon is up.\n\n  Gateway  %s\n  API      %s\n  Bus      %s\n  Data     %s\n  Limits   %s\n\n",
		s.GatewayURL, s.APIURL, s.BusURL, s.DataDir, limits)
	if s.DataDir != defaultDataDir() {
		text += "For the CLI to find this server:\n\n  export KAON_DATA_DIR=" + shellWord(s.DataDir) + "\n\n"
	}
	text += "Try it:\n\n"
	lines := 0
	for _, route := range routes {
		if line := curlLine(s.GatewayURL, &route.Spec); line != "" && lines < 5 {
			text, lines = text+"  "+line+"\n", lines+1
		}
	}
	if lines == 0 {
		text += "  echo 'echo Hello' > hello.sh\n  kaon fn create --code hello.sh --url /hello\n"
	}
	a.say("%s", text)
}

// curlLine returns a command that calls a route, or "" if its path has variables.
func curlLine(gateway string, route *resource.HTTPTriggerSpec) string {
	methods := route.AllMethods()
	if strings.Contains(route.Path(), "{") || len(methods) == 0 {
		return ""
	}
	line := "curl "
	if !slices.Contains(methods, http.MethodGet) {
		line += "-X " + methods[0] + " "
	}
	if route.Host != "" {
		line += "-H " + shellWord("Host: "+route.Host) + " "
	}
	return line + shellWord(gateway+strings.ReplaceAll(route.Path(), " ", "%20"))
}

var plainWord = regexp.MustCompile(`^[\w./:@%+=,-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(logging.Printable(text), "'", `'\''`) + "'"
}
