package backlog

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestTheSeenSetAgreesWithAMap(t *testing.T) {
	random, set, model := rand.New(rand.NewPCG(1, 2)), newSeenSet(), map[ID]int64{}
	for now := int64(1); now < 60_000; now++ {
		id := Derive(strconv.Itoa(random.IntN(20_000)))
		accepted, found := set.find(id)
		if accepted != model[id] || found != (model[id] != 0) || set.len() != len(model) {
			t.Fatalf("at %d, one of %d was accepted at %d, not one of %d at %d", now, set.len(), accepted, len(model), model[id])
		} else if !found {
			set.add(id, now)
			model[id] = now
		}
		if random.IntN(4000) == 0 {
			oldest := now + 1 - random.Int64N(3)*random.Int64N(10_000)
			set.forgetBefore(oldest)
			maps.DeleteFunc(model, func(_ ID, at int64) bool { return at < oldest })
		}
	}
}
