package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A pass stands for the admin token until it expires, so that a browser never holds the token itself.
const (
	ticket, ticketLife   = "ticket", time.Minute
	session, sessionLife = "session", 12 * time.Hour
)

func (t Tokens) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(t.admin))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (t Tokens) issue(kind string, expires time.Time) (string, time.Time) {
	text := fmt.Sprint(kind, ".", expires.Unix(), ".", rand.Text())
	return text + "." + t.sign(text), expires.UTC().Truncate(time.Second)
}

// expiry is zero for what is not a pass of that kind.
func (t Tokens) expiry(kind, pass string) time.Time {
	parts := strings.Split(pass, ".")
	if len(parts) != 4 || parts[0] != kind || !equal(parts[3], t.sign(strings.Join(parts[:3], "."))) {
		return time.Time{}
	}
	seconds, _ := strconv.ParseInt(parts[1], 10, 64) // it has been signed
	return time.Unix(seconds, 0)
}

// Ticket returns a pass that is only good for getting a session.
func (t Tokens) Ticket(string) (string, time.Time) {
	return t.issue(ticket, time.Now().Add(ticketLife))
}

// Session returns a pass for the API.
func (t Tokens) Session(string) (string, time.Time) {
	return t.issue(session, time.Now().Add(sessionLife))
}

// InSession reports whether a token is a session that has not expired.
func (t Tokens) InSession(token string) bool { return time.Now().Before(t.expiry(session, token)) }

// Redeem reports whether a token may be traded for a session. Each server takes a ticket once.
func (t Tokens) Redeem(token string) bool {
	if time.Now().After(t.expiry(ticket, token)) {
		return t.IsAdmin(token)
	}
	_, used := t.redeemed.LoadOrStore(token, true)
	time.AfterFunc(ticketLife+time.Second, func() { t.redeemed.Delete(token) })
	return !used
}
