package backlog

import "hash/maphash"

// A seenSet has the identities within the duplicate window, oldest first. There can be millions, and a map
// and a list would take twice the memory, and twice that again as they grow.
//
// Sightings are numbered as they come, and those with one hash are chained from the newest. So forgetting
// the oldest changes no chain: a number below first ends it.
type seenSet struct {
	seed        maphash.Seed
	chunks      []*[seenChunk]sighting
	first, next uint64
	newest      []uint64 // by hash
}

type sighting struct {
	identity ID
	accepted int64
	earlier  uint64
}

const seenChunk, chainLength = 1024, 4

func newSeenSet() *seenSet {
	return &seenSet{seed: maphash.MakeSeed(), first: seenChunk, next: seenChunk, newest: make([]uint64, 1)} // so that 0 is nobody's number
}

func (s *seenSet) len() int { return int(s.next - s.first) }

func (s *seenSet) at(number uint64) *sighting {
	return &s.chunks[number/seenChunk-s.first/seenChunk][number%seenChunk]
}

func (s *seenSet) chain(identity ID) *uint64 {
	return &s.newest[maphash.Comparable(s.seed, identity)%uint64(len(s.newest))]
}

// find returns when an identity was accepted.
func (s *seenSet) find(identity ID) (accepted int64, found bool) {
	for number := *s.chain(identity); number >= s.first; number = s.at(number).earlier {
		if seen := s.at(number); seen.identity == identity {
			return seen.accepted, true
		}
	}
	return 0, false
}

func (s *seenSet) add(identity ID, accepted int64) {
	if s.next%seenChunk == 0 {
		s.chunks = append(s.chunks, new([seenChunk]sighting))
	}
	chain := s.chain(identity)
	*s.at(s.next), *chain = sighting{identity, accepted, *chain}, s.next
	s.next++
	s.resize()
}

func (s *seenSet) forgetBefore(oldest int64) {
	for s.len() > 0 && s.at(s.first).accepted < oldest {
		if s.first++; s.first%seenChunk == 0 {
			s.chunks[0], s.chunks = nil, s.chunks[1:]
		}
	}
	s.resize()
}

func (s *seenSet) resize() {
	if s.len() <= chainLength*len(s.newest) && len(s.newest) <= max(4*s.len(), seenChunk) {
		return
	}
	s.newest = make([]uint64, s.len()+1)
	for number := s.first; number < s.next; number++ {
		chain := s.chain(s.at(number).identity)
		s.at(number).earlier, *chain = *chain, number
	}
}
