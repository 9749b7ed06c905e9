package printer_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stork-lite/stork-lite/internal/inspect/printer"
)

func table(colour bool) string {
	page := printer.Page{Colour: colour}
	page.Table([]string{"A", "B"}, [][]printer.Cell{printer.Red.Cells("longer", "1"), printer.Plain.Cells("a\tb\n\x1b[2J", "2")})
	return page.String()
}

func TestCellsCannotSteerTheTerminal(t *testing.T) {
	if got, want := table(false), "\nA         B\nlonger    1\na b  [2J  2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestColourMovesNoColumn(t *testing.T) {
	coloured := table(true)
	if stripped := regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(coloured, ""); stripped != table(false) || !strings.Contains(coloured, "\x1b[31mlonger") {
		t.Errorf("got %q, want %q in colour", coloured, table(false))
	}
}
