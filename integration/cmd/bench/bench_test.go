package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/integration/cmd/bench/world"
)

func TestTableJudgesTheRatio(t *testing.T) {
	for want, f := range map[string]figure{
		"| m | 1,700 u | 2,000 u, b | 0.85 | at least 0.85 | met |":    {"m", "u", 1700, 2000, "b", atLeast(0.85)},
		"| m | 84.5 u | 100 u, b | 0.84 | at least 0.9 | **missed** |": {"m", "u", 84.49, 100, "b", atLeast(0.9)},
		"| m | 1.25 u | 0.25 u, b | 5.00 | at most 5 | met |":          {"m", "u", 1.25, 0.25, "b", atMost(5)},
		"| m | 0 u | 0 u, b |  | 0 | met |":                            {"m", "u", 0, 0, "b", atMost(1)},
		"| m | 1 u | 0 u, b |  | 0 | **missed** |":                     {"m", "u", 1, 0, "b", atMost(1)},
		"| m | 1 u | 2 u, b | 0.50 | none |  |":                        {"m", "u", 1, 2, "b", target{}},
	} {
		if got := table([]figure{f}); !strings.HasSuffix(got, want+"\n") {
			t.Errorf("got\n%swant the line\n%s", got, want)
		}
	}
}

func TestAlternateTakesTurnsAndGivesMedians(t *testing.T) {
	var order string
	playing := func(name string, values ...float64) contender {
		return contender{name, func() (float64, error) {
			order += name
			return values[strings.Count(order, name)-1], nil
		}}
	}
	medians, err := alternate(4, playing("a", 1, 100, 2, 4), playing("b", 7, 5, 5, 0))
	if err != nil || order != "abbaabba" || !slices.Equal(medians, []float64{3, 5}) {
		t.Errorf("order %s, medians %v, error %v", order, medians, err)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for argument, want := range map[string]string{
		"--rows=speed": `"speed" is not one of throughput`, "--nodes=5000,3": "--nodes", "--rounds=0": "--rounds",
		"--pods=1": "--pods", "--volumes=-1": "--volumes", "names": "choose rows with --rows",
	} {
		if _, err := parseOptions([]string{argument}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", argument, err, want)
		}
	}
}

func TestWorldIsAsDescribed(t *testing.T) {
	grown, atOnce, other := world.New(1), world.New(1), world.New(2)
	grown.Grow(100)
	for _, w := range []*world.World{grown, atOnce, other} {
		w.Grow(5000)
	}
	if !slices.Equal(grown.Nodes, atOnce.Nodes) || slices.Equal(grown.Nodes, other.Nodes) {
		t.Error("the nodes must depend on the seed, and on nothing else")
	}
	names, racks := map[string]bool{}, map[string]bool{}
	for _, node := range grown.Nodes {
		names[node.Name], racks[node.Object().Labels[build.RackLabel]] = true, true
	}
	encoded, err := json.Marshal(grown.Nodes[0].Object())
	if err != nil || len(names) != 5000 || len(racks) != 60 || len(encoded) < 6500 || len(encoded) > 7500 {
		t.Errorf("%d names in %d racks, a node of %d bytes, error %v", len(names), len(racks), len(encoded), err)
	}
}
