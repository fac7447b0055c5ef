//go:build linux

package main

import (
	"context"
	"time"
)

// phase takes some of a system's measurements.
type phase struct {
	name    string
	measure func(*site, context.Context) error
}

var (
	startUp    = phase{"startup", (*site).startUp}
	throughput = phase{"throughput", (*site).throughput}
	cancelling = phase{"cancel", (*site).cancelling}
	recovery   = phase{"recovery", (*site).recovery}
)

func (s *site) note(r row, figure float64) { s.found[r] = append(s.found[r], figure) }

// startUp includes a server's own start, initdb, migrations and registration.
func (s *site) startUp(ctx context.Context) error {
	for range s.repeats {
		if err := s.wipe(); err != nil {
			return err
		}
		launched := time.Now()
		if err := s.up(ctx); err != nil {
			return err
		}
		figures, err := s.try(ctx, "-mode first -launched %d", launched.UnixNano())
		if err != nil {
			return err
		}
		s.note(firstStep, figures["launch_ms"])
	}
	return nil
}

// throughput also takes disk use, as the growth of the data between two clean stops.
func (s *site) throughput(ctx context.Context) error {
	if err := s.afresh(ctx); err != nil {
		return err
	}
	if _, err := s.try(ctx, "-runs 1 -steps 1"); err != nil {
		return err
	}
	s.stop()
	before, err := s.stored()
	if err != nil {
		return err
	}
	if err := s.up(ctx); err != nil {
		return err
	}
	steps, total := s.scaled(50), 0
	for _, load := range []struct {
		row                        row
		runs, concurrency, repeats int
	}{{warmUp, 20, 1, 1}, {alone, 40, 1, s.repeats}, {some, 256, 64, s.repeats}, {crowd, 512, 512, s.repeats}} {
		for range load.repeats {
			figures, err := s.try(ctx, "-runs %d -steps %d -concurrency %d", load.runs, steps, load.concurrency)
			if err != nil {
				return err
			}
			s.note(load.row, figures["steps_per_s"])
			total += load.runs * steps
		}
	}
	s.stop()
	after, err := s.stored()
	s.note(disk, float64(after-before)/float64(total))
	return err
}

func (s *site) cancelling(ctx context.Context) error {
	err := s.afresh(ctx)
	for i := 0; i < s.repeats && err == nil; i++ {
		var figures map[string]float64
		if figures, err = s.try(ctx, "-mode cancel -children %d", s.scaled(100)); err == nil {
			s.note(cancel, figures["cancel_ms"])
		}
	}
	return err
}

// recovery lets the worker die inside a step, while a separate server stays up.
// Each resumed worker is timed to the first step never begun, and dies inside that.
func (s *site) recovery(ctx context.Context) error {
	depth := s.scaled(10_000)
	err := s.afresh(ctx)
	if err == nil {
		_, err = s.try(ctx, "-mode crash -steps %d", depth)
	}
	for i := 1; i <= s.repeats && err == nil; i++ {
		var figures map[string]float64
		if figures, err = s.try(ctx, "-mode resume -steps %d -launched %d", depth+i, time.Now().UnixNano()); err == nil {
			s.note(replay, figures["replay_ms"])
			s.note(relaunch, figures["launch_ms"])
		}
	}
	return err
}
