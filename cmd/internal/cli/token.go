package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/router/controller/client"
)

func (a *app) tokenCommand() *cobra.Command {
	var format outputFormat
	list := command("list", "List tokens, without their secrets", func(ctx context.Context) error {
		tokens, err := a.client().Tokens(ctx)
		if err != nil {
			return err
		}
		return table[client.Token]{"NAME ROLES NAMESPACES AGE EXPIRES", func(t client.Token) []any {
			expires := "never"
			if !t.Expires.IsZero() {
				expires = t.Expires.Format(time.RFC3339)
			}
			return []any{t.Name, strings.Join(t.Roles, ","), cmp.Or(strings.Join(t.Namespaces, ","), "(all)"), age(t.Created), expires}
		}}.print(a, format, tokens)
	})
	format.register(list)

	var name string
	revoke := &cobra.Command{Use: "revoke NAME", Short: "Revoke a token, and end its connections", Aliases: []string{"delete"}, Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions}
	revoke.RunE = func(cmd *cobra.Command, args []string) error {
		if (name == "") == (cmp.Or(args...) == "") {
			return errors.New("give one token's name, as an argument or with --name")
		}
		name = cmp.Or(append(args, name)...)
		err := a.client().RevokeToken(cmd.Context(), name)
		if err == nil {
			a.say("token '%s' revoked", name)
		}
		return err
	}
	revoke.Flags().StringVar(&name, "name", "", "the token's name")
	return group("token", "Create, list and revoke tokens", []string{"tokens"}, a.createToken(), list, revoke)
}

func (a *app) createToken() *cobra.Command {
	var token client.Token
	var life time.Duration
	var username, password, loginPath string
	var format outputFormat
	var cmd *cobra.Command
	cmd = command("create", "Create a token and print it, which is the only time that it is shown", func(ctx context.Context) (err error) {
		if username+password != "" && anyGiven(cmd, "username", "password", "authuri") {
			return errors.New("--username and --password get a JWT for routes, and take no other flag but --authuri")
		} else if username+password != "" {
			return a.login(ctx, loginPath, username, password)
		} else if cmd.Flags().Changed("namespace") && len(token.Namespaces) == 0 {
			return errors.New("--namespace is empty")
		} else if len(token.Namespaces) == 0 && !token.AllNamespaces {
			token.Namespaces = []string{a.namespace}
		}
		if life != 0 {
			token.Expires = time.Now().Add(life).UTC()
		}
		if token, err = a.client().CreateToken(ctx, token); err != nil {
			return err
		} else if format.structured() {
			return a.encode(format, token)
		} else if a.say("%s", token.Secret); a.verbosity > 0 {
			fmt.Fprintf(a.errOut, "token '%s' created for %s; keep it now, since it is not stored\n", token.Name, cmp.Or(strings.Join(token.Namespaces, ", "), "all namespaces"))
		}
		return nil
	})
	cmd.Example = "  kaon token create --name ci --role deploy -n shop --expires 2160h\n  kaon token create --username admin --password …    # a JWT, as in Fission"
	flags := cmd.Flags()
	flags.StringVar(&token.Name, "name", "", "the token's name (default: one is made up)")
	flags.StringSliceVar(&token.Roles, "role", nil, "admin, deploy, publish, subscribe or read; repeatable")
	flags.StringSliceVarP(&token.Namespaces, "namespace", "n", nil, "a namespace that it opens; repeatable (default: the one worked in)")
	flags.BoolVarP(&token.AllNamespaces, "all-namespaces", "A", false, "it opens every namespace, those to come too")
	flags.DurationVar(&life, "expires", 0, "how long it lasts (default: until it is revoked)")
	flags.StringVar(&username, "username", "", "log in at the gateway instead, and print a JWT for routes")
	flags.StringVar(&password, "password", "", "that account's password")
	flags.StringVar(&loginPath, "authuri", cmp.Or(os.Getenv("FISSION_AUTH_URI"), "/auth/login"), "the path to log in at")
	format.register(cmd)
	complete(cmd, "role", choices(client.RoleAdmin, client.RoleDeploy, client.RolePublish, client.RoleSubscribe, client.RoleRead))
	return cmd
}

func (a *app) login(ctx context.Context, path, username, password string) error {
	gateway, err := a.gatewayURL(ctx)
	if err != nil {
		return fmt.Errorf("find the gateway, which KAON_GATEWAY_URL can name: %w", err)
	}
	body, _ := json.Marshal(map[string]string{"username": username, "password": password}) // strings always marshal
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, gateway+"/"+strings.TrimPrefix(path, "/"), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client().HTTP.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct{ AccessToken string }
	if text, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10)); json.Unmarshal(text, &answer) != nil || answer.AccessToken == "" { // a short one does not parse
		return fmt.Errorf("the gateway answered %s: %s", response.Status, text)
	}
	a.say("%s", answer.AccessToken)
	return nil
}
