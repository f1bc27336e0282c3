// Command kaon is the server and its command line.
package main

import (
	"os"

	"github.com/kaon-faas/kaon/cmd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
