package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/cmd/internal/pack"
	"github.com/kaon-faas/kaon/executor/fetch"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

// codeFlags are the ways to give a function its code.
type codeFlags struct {
	file     string
	deploy   []string
	checksum string
	insecure bool
}

func (f *codeFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.file, "code", "", "one file, or its URL")
	flags.StringArrayVar(&f.deploy, "deployarchive", nil, "a zip or its URL, or files, folders and patterns to zip; repeatable")
	flags.StringVar(&f.checksum, "deploychecksum", "", "the SHA-256 that the code at a URL must have")
	flags.BoolVar(&f.insecure, "insecure", false, "do not fix the checksum of code at a URL")
	unsupported(flags, "Kaon does not build source packages; build it yourself and give the result to --deploy", "sourcearchive", "srcchecksum", "buildcmd")
	unsupported(flags, "code inside an image cannot run as a process", "oci")
}

func (f *codeFlags) given() bool { return f.file != "" || len(f.deploy) > 0 }

// first is the first thing that the user named.
func (f *codeFlags) first() string {
	if f.file != "" || len(f.deploy) == 0 {
		return f.file
	}
	return f.deploy[0]
}

func isURL(s string) bool { return strings.HasPrefix(s, "http://") || strings.HasPrefix(s, "https://") }

// filename is the last part of the first thing that the user named.
func (f *codeFlags) filename() string {
	if u, err := url.Parse(f.first()); err == nil && isURL(f.first()) {
		return strings.Trim(path.Base(u.Path), "/.")
	}
	return filepath.Base(f.first())
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// name suggests a function's name, or returns "".
func (f *codeFlags) name() string {
	base := f.filename()
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(strings.TrimSuffix(base, path.Ext(base))), "-"), "-")
	if !resource.ValidName(name) {
		return ""
	}
	return name
}

// environment suggests a built-in environment, or returns "".
func (f *codeFlags) environment() string {
	switch strings.ToLower(path.Ext(f.filename())) {
	case ".py":
		return string(resource.Python)
	case ".js", ".mjs", ".cjs":
		return string(resource.Node)
	case ".sh", ".bash":
		return string(resource.Binary)
	}
	file, err := os.Open(f.first())
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 4)) // what cannot be read suggests nothing
	if bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF" || string(start) == "\xcf\xfa\xed\xfe" {
		return string(resource.Binary)
	}
	return ""
}

func (f *codeFlags) check() error {
	if f.file != "" && len(f.deploy) > 0 {
		return errors.New("give --code or --deploy, not both")
	}
	if isURL(f.first()) {
		if len(f.deploy) > 1 {
			return errors.New("a URL must be the only --deploy")
		}
		return nil
	}
	if f.checksum != "" || f.insecure {
		return errors.New("--deploychecksum and --insecure are for code at a URL")
	}
	if f.file == "" {
		return nil
	}
	info, err := os.Stat(f.file)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no file %s", f.file)
	} else if err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; give its files as --deploy '%s'", f.file, filepath.Join(f.file, "*"))
	}
	return err
}

// code is what a package is to hold.
type code struct {
	archive  resource.Archive
	filename string
}

// read packs the code, and uploads it if it is too large to go inline.
func (f *codeFlags) read(ctx context.Context, api *client.Client) (c code, err error) {
	if isURL(f.first()) {
		c = code{resource.Archive{Type: "url", URL: f.first()}, f.filename()}
		sum := f.checksum
		if sum == "" && !f.insecure {
			sum, err = checksumAt(ctx, f.first())
		}
		if sum != "" {
			c.archive.Checksum = resource.Checksum{Type: "sha256", Sum: sum}
		}
		return c, err
	}
	matches := []string{f.file}
	if f.file == "" {
		if matches, err = pack.Glob(".", f.deploy); err != nil {
			return c, err
		}
	}
	content, err := pack.Open(matches, f.file == "")
	if err != nil {
		return c, err
	}
	defer content.Close()
	c.filename = content.Filename
	c.archive, err = api.Archive(ctx, content)
	return c, err
}

func checksumAt(ctx context.Context, address string) (string, error) {
	content, err := fetch.Download(ctx, address)
	if err != nil {
		return "", errors.New(err.Error()) // not to be taken for a failure to reach Kaon
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (c code) putIn(pkg *resource.Package) {
	pkg.Spec.Source, pkg.Spec.Deployment = resource.Archive{}, c.archive
	if delete(pkg.Annotations, resource.AnnotationFilename); c.filename != "" {
		metav1.SetMetaDataAnnotation(&pkg.ObjectMeta, resource.AnnotationFilename, c.filename)
	}
}

// printCode writes a package's deployment archive as it is.
func (a *app) printCode(ctx context.Context, pkg *resource.Package) error {
	archive := &pkg.Spec.Deployment
	if archive.URL == "" {
		_, err := a.out.Write(archive.Literal)
		return err
	}
	sum, stored := strings.CutPrefix(archive.URL, resource.StoredScheme)
	if !stored {
		return fmt.Errorf("the code is not stored here, but at %s", archive.URL)
	}
	content, err := a.client().OpenArchive(ctx, sum)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(a.out, content)
	return err
}
