package web

// Forget drops the logs that the Site keeps, so that the next look is a first one.
func (s *Site) Forget() {
	s.trees.mu.Lock()
	defer s.trees.mu.Unlock()
	clear(s.trees.folds)
}
