package logging_test

import (
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/storage/resource"
)

func TestLinesDoNotDependOnHowTheyAreRead(t *testing.T) {
	const text = "a\n\nwindows\r\n0123456789\n0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ\nafter\nunfinished"
	want := []string{"a", "", "windows", "0123456789", "0123456789 [cut: line too long]", "after", "unfinished"}
	function, random := resource.Key{Namespace: "n", Name: "f"}, rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var reads []io.Reader
		for rest := text; rest != ""; {
			n := min(len(rest), 1+random.IntN(30))
			reads, rest = append(reads, strings.NewReader(rest[:n])), rest[n:]
		}
		collector := logging.NewCollector(io.Discard, 10)
		collector.Follow(io.MultiReader(reads...), "stdout", func() logging.Source { return logging.Source{Function: function} })
		var got []string
		for _, line := range collector.Recent(function) {
			got = append(got, line.Message)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q", got)
		}
	}
}
