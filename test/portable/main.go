// Command portable type-checks kaon for macOS, in a tenth of the time that compiling it takes.
package main

import (
	"log"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	config := &packages.Config{Mode: packages.LoadAllSyntax, Env: append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0")}
	loaded, err := packages.Load(config, "github.com/kaon-faas/kaon/cmd/kaon")
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		log.Fatal("kaon does not compile for macOS")
	}
}
