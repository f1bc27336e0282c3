package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// absentCommands are Fission's that Kaon does not have: under which command, their names and aliases, and why.
var absentCommands = []struct{ parent, names, why string }{
	{"", "tenant", "namespaces need no enabling"},
	{"", "support", "\"kaon status\" says what is wrong"},
	{"", "alias workflow/wf", whyAbsent},
	{"environment", "impact", whyAbsent},
	{"function", "run-local/runl", "\"kaon up\" runs functions on this machine"},
	{"function", "tools publish versions rollback gc-versions state", whyAbsent},
}

// addAbsent makes those commands say so, whatever their flags.
func addAbsent(root *cobra.Command) {
	for _, absent := range absentCommands {
		parent, _, _ := root.Find(strings.Fields(absent.parent)) // these are Kaon's own
		for spellings := range strings.FieldsSeq(absent.names) {
			names := strings.Split(spellings, "/")
			parent.AddCommand(&cobra.Command{Use: names[0], Aliases: names[1:], Hidden: true, DisableFlagParsing: true, RunE: func(cmd *cobra.Command, _ []string) error {
				return fmt.Errorf("%q is not supported: %s", cmd.CommandPath(), absent.why)
			}})
		}
	}
}
