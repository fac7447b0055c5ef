package replay

// Draft lets a writer fold events that are not stored yet, so that each
// decision in a commit sees those before it, and then take them all back.
// While a draft is open every change to the state goes through set, put or
// drop. The loop detectors' histories are the exception: they wait for the
// stored commit.
type Draft struct {
	open bool
	undo []func()
}

// Open starts recording changes.
func (d *Draft) Open() { d.open = true }

// Mark returns a point to which Undo can go back.
func (d *Draft) Mark() int { return len(d.undo) }

// Undo takes back the changes made since mark.
func (d *Draft) Undo(mark int) {
	for i := len(d.undo) - 1; i >= mark; i-- {
		d.undo[i]()
	}
	clear(d.undo[mark:])
	d.undo = d.undo[:mark]
}

// Close takes back every change and stops recording.
func (d *Draft) Close() {
	d.Undo(0)
	d.open = false
}

// keep records *p, so that the caller may change it in place.
func keep[T any](d *Draft, p *T) {
	if d.open {
		old := *p
		d.undo = append(d.undo, func() { *p = old })
	}
}

func set[T any](d *Draft, p *T, v T) {
	keep(d, p)
	*p = v
}

func keepEntry[K comparable, V any](d *Draft, m map[K]V, k K) {
	if !d.open {
		return
	}
	if old, had := m[k]; had {
		d.undo = append(d.undo, func() { m[k] = old })
	} else {
		d.undo = append(d.undo, func() { delete(m, k) })
	}
}

func put[K comparable, V any](d *Draft, m *map[K]V, k K, v V) {
	if *m == nil {
		*m = map[K]V{}
	}
	keepEntry(d, *m, k)
	(*m)[k] = v
}

func drop[K comparable, V any](d *Draft, m map[K]V, k K) {
	keepEntry(d, m, k)
	delete(m, k)
}
