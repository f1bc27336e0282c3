package auth

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
)

// A pass stands for a token until either ends, so that a browser never holds the token itself.
const (
	ticket, ticketLife   = "ticket", time.Minute
	session, sessionLife = "session", 12 * time.Hour
)

func (t *Tokens) issue(kind string, g *Grant, life time.Duration) client.Pass {
	expires := time.Now().Add(life).UTC().Truncate(time.Second)
	text := fmt.Sprint(kind, ".", expires.Unix(), ".", g.id, ".", rand.Text())
	return client.Pass{Token: text + "." + t.sign(text), Expires: expires}
}

// ofPass returns nil for what is not a valid pass of that kind.
func (t *Tokens) ofPass(kind, pass string) *Grant {
	parts := strings.Split(pass, ".")
	if len(parts) != 5 || parts[0] != kind || !equal(parts[4], t.sign(strings.Join(parts[:4], "."))) {
		return nil
	}
	g := t.byID(parts[2])
	if parts[2] == adminGrant.id {
		g = adminGrant
	}
	if expires, _ := strconv.ParseInt(parts[1], 10, 64); g == nil || time.Now().Unix() >= expires { // it has been signed
		return nil
	}
	// With that right, a pass could be turned into a token that lasts.
	passed := *g
	passed.InSession, passed.rights = kind == session, g.rights&^Manage
	return &passed
}

// Ticket returns a pass that is only good for getting a session.
func (t *Tokens) Ticket(g *Grant) client.Pass { return t.issue(ticket, g, ticketLife) }

// Session returns a pass for the API.
func (t *Tokens) Session(g *Grant) client.Pass { return t.issue(session, g, sessionLife) }

// Redeem is Grant for a token or a ticket. Each server takes a ticket once.
func (t *Tokens) Redeem(token string) *Grant {
	g := t.ofPass(ticket, token)
	if g == nil {
		return t.Grant(token)
	} else if _, used := t.redeemed.LoadOrStore(token, true); used {
		return nil
	}
	time.AfterFunc(ticketLife+time.Second, func() { t.redeemed.Delete(token) })
	return g
}
