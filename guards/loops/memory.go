package loops

// memory remembers what a run has seen for longer than its trail does.
type memory struct {
	outcomes set    // results, and calls with their results
	phrases  set    // samples of results
	last     uint64 // the latest result
}

// The sizes of the sets, in buckets of four.
const (
	outcomeBuckets = 64
	phraseBuckets  = 256
)

// stalePercent is the most of a result that may be new while it still counts as old.
const stalePercent = 50

// news says how much of a step's outcome the run had not seen.
type news struct {
	knownResult     bool // the result was seen before
	wornOut         bool // this call has had this result twice before
	sameAsLast      bool // it is the result of the step before
	sampled, unseen int  // how many phrases the result's sample holds, and how many of them are new
}

func (n news) stale() bool {
	return n.knownResult || n.sampled > 0 && n.unseen*100 <= n.sampled*stalePercent
}

// learn takes in an outcome, and says what was new in it.
func (m *memory) learn(e entry, sample string) news {
	if m.outcomes == nil {
		m.outcomes = make(set, outcomeBuckets)
	}
	if m.phrases == nil && sample != "" {
		m.phrases = make(set, phraseBuckets)
	}
	n := news{knownResult: m.outcomes.add(e.result)}
	pair := mix(e.call, e.result)
	n.wornOut = m.outcomes.add(pair) && m.outcomes.add(mix(pair, pair))
	n.sameAsLast, m.last = m.last == e.result, e.result
	for ; len(sample) >= phraseChars; sample = sample[phraseChars:] {
		n.sampled++
		if !m.phrases.add(mix(uint64(sample[0])<<8|uint64(sample[1]), uint64(sample[2]))) {
			n.unseen++
		}
	}
	return n
}

// set holds hashes in fixed space. A bucket packs four 16-bit tags and drops
// the one least recently added, so the set forgets old hashes, and takes about
// one new hash in 16,000 for an old one.
type set []uint64

// add adds a hash and reports whether it was there.
func (s set) add(hash uint64) bool {
	bucket, tag := &s[hash%uint64(len(s))], max(hash>>48, 1)
	for shift := 0; shift < 64; shift += 16 {
		if *bucket>>shift&0xffff == tag {
			newer := uint64(1)<<shift - 1
			*bucket = *bucket&^(newer<<16|0xffff) | *bucket&newer<<16 | tag
			return true
		}
	}
	*bucket = *bucket<<16 | tag
	return false
}
