// Package auth says what a token opens.
package auth

import (
	"crypto/subtle"
	"strings"
	"sync"
)

// Tokens checks the admin token and the function tokens that derive from it.
// Servers with the same admin token accept each other's.
type Tokens struct {
	admin, agent string
	redeemed     *sync.Map
}

// New returns the tokens of an admin token, which must not be empty.
func New(admin, agent string) Tokens { return Tokens{admin, agent, new(sync.Map)} }

// IsAgent reports whether token may add to the logs.
func (t Tokens) IsAgent(token string) bool { return equal(token, t.agent) || t.IsAdmin(token) }

// IsAdmin reports whether token opens everything.
func (t Tokens) IsAdmin(token string) bool { return equal(token, t.admin) }

// ForFunctions returns the token that the functions of a namespace are given.
func (t Tokens) ForFunctions(namespace string) string {
	return "fn." + namespace + "." + t.sign("functions in "+namespace)
}

// Known reports whether token is valid for anything.
func (t Tokens) Known(token string) bool {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(token, "fn."), ".")
	return t.Opens(token, namespace)
}

// Opens reports whether token may call the functions of a namespace.
func (t Tokens) Opens(token, namespace string) bool {
	return t.IsAdmin(token) || equal(token, t.ForFunctions(namespace))
}

func equal(given, secret string) bool {
	return given != "" && subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// Bearer returns the token in an Authorization header, or "".
func Bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
