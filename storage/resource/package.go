package resource

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// MaxLiteral is the most bytes of code that a Package holds inline.
	MaxLiteral = 256 << 10
	// AnnotationFilename keeps the name of a Package's single file, for errors and tracebacks.
	AnnotationFilename = "kaon.dev/filename"
	// StoredScheme starts the URL of an archive in Kaon's own storage. Its checksum follows.
	StoredScheme = "kaon://archives/"
)

// A Package is the code of one or more functions.
type Package struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              PackageSpec   `json:"spec"`
	Status            PackageStatus `json:"status,omitzero"`
}

// PackageSpec is what a user asks of a Package.
type PackageSpec struct {
	Environment Key `json:"environment"`
	// Source is the input to a build; Deployment is what runs.
	Source       Archive `json:"source,omitzero"`
	Deployment   Archive `json:"deployment,omitzero"`
	BuildCommand string  `json:"buildcmd,omitempty"`
}

// An Archive is one file or one zip, inline or at a URL.
type Archive struct {
	// Type may be left out; the field that is filled decides.
	Type     string      `json:"type,omitempty"`
	Literal  []byte      `json:"literal,omitempty"`
	URL      string      `json:"url,omitempty"`
	Checksum Checksum    `json:"checksum,omitzero"`
	OCI      *OCIArchive `json:"oci,omitempty"`
}

// Checksum is the SHA-256 of an Archive, in hexadecimal.
type Checksum struct {
	Type string `json:"type,omitempty"`
	Sum  string `json:"sum,omitempty"`
}

// OCIArchive is code inside an image.
type OCIArchive struct {
	Image            string                        `json:"image"`
	Digest           string                        `json:"digest,omitempty"`
	SubPath          string                        `json:"subPath,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// IsEmpty reports whether the archive holds and names nothing.
func (a *Archive) IsEmpty() bool { return len(a.Literal) == 0 && a.URL == "" && a.OCI == nil }

// Values of PackageStatus.BuildStatus.
const (
	BuildNone   = "none"
	BuildFailed = "failed"
)

// PackageStatus says whether a Package can run.
type PackageStatus struct {
	BuildStatus         string             `json:"buildstatus,omitempty"`
	BuildLog            string             `json:"buildlog,omitempty"`
	LastUpdateTimestamp metav1.Time        `json:"lastUpdateTimestamp,omitzero"`
	Conditions          []metav1.Condition `json:"conditions,omitempty"`
}

// ResourceKind implements Object.
func (*Package) ResourceKind() Kind { return KindPackage }

// Conditions implements Object.
func (p *Package) Conditions() []metav1.Condition { return p.Status.Conditions }

// Default implements Object.
func (p *Package) Default() {
	setType(p)
	fill(&p.Spec.Environment.Namespace, p.Namespace)
}

// Unrunnable says why the package has nothing to run, or returns "".
func (p *Package) Unrunnable() string {
	switch deployment := &p.Spec.Deployment; {
	case len(deployment.Literal) > 0 || deployment.URL != "":
		return ""
	case deployment.OCI != nil:
		return "code inside an image cannot run as a process; give a deployment archive"
	case !p.Spec.Source.IsEmpty():
		return whyNoBuilds + "; build it yourself and give the result as the deployment archive"
	}
	return "it has neither a source nor a deployment archive"
}

var sha256Hex = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// Validate implements Object.
func (p *Package) Validate() error {
	c := check(p)
	c.reference("spec.environment", p.Spec.Environment.Namespace, p.Spec.Environment.Name)
	c.archive("spec.source", &p.Spec.Source)
	c.archive("spec.deployment", &p.Spec.Deployment)
	name := p.Annotations[AnnotationFilename]
	c.require(!strings.ContainsAny(name, "/\x00") && name != "." && name != ".." && len(name) <= 255,
		"metadata.annotations", "%s must be a file's name without a folder, not %q", AnnotationFilename, name)
	return c.err()
}

func (c *checker) archive(field string, a *Archive) {
	c.oneOf(field+".type", a.Type, "literal", "url", "oci")
	c.oneOf(field+".checksum.type", a.Checksum.Type, "sha256")
	c.require(a.Checksum.Sum == "" || sha256Hex.MatchString(a.Checksum.Sum), field+".checksum.sum", "must be a SHA-256 in 64 hexadecimal digits")
	c.require(len(a.Literal) <= MaxLiteral, field+".literal", "has %d bytes, over the limit of 256 KiB for inline code; upload it as an archive", len(a.Literal))
	c.require(len(a.Literal) == 0 || a.URL == "", field, "must have a literal or a url, not both")
	if sum, stored := strings.CutPrefix(a.URL, StoredScheme); stored {
		c.require(sha256Hex.MatchString(sum), field+".url", "%q does not end in a SHA-256", a.URL)
	} else if a.URL != "" {
		u, err := url.Parse(a.URL)
		c.require(err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "", field+".url",
			"%q must be an http or https URL, or that of an uploaded archive", a.URL)
	}
}

// Warnings implements Object.
func (p *Package) Warnings() []string {
	var u unused
	s := &p.Spec
	u.add(!s.Source.IsEmpty(), "spec.source", whyNoBuilds)
	u.add(s.BuildCommand != "", "spec.buildcmd", whyNoBuilds)
	u.add(s.Deployment.OCI != nil, "spec.deployment.oci", whyProcesses)
	if d := &s.Deployment; len(d.Literal) > 0 && d.Checksum.Sum != "" {
		u.add(!strings.EqualFold(d.Checksum.Sum, fmt.Sprintf("%x", sha256.Sum256(d.Literal))), "spec.deployment.checksum", "inline code is not checked, and this is not its sum")
	}
	for _, folder := range [][2]string{{"/secrets/", "KAON_SECRETS_DIR"}, {"/configs/", "KAON_CONFIGS_DIR"}} {
		for _, before := range "\"'` " {
			if bytes.Contains(s.Deployment.Literal, []byte(string(before)+folder[0])) {
				u = append(u, "the code names "+folder[0]+", which only a pod has; read the folder from "+folder[1])
				break
			}
		}
	}
	return u
}
