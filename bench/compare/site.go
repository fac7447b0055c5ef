//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reins/reins/journal"
)

// site is where one system is measured: its data, its server and its program.
type site struct {
	system
	settings
	program   string
	data      string
	addresses []string // free on loopback, and the same after a restart

	args  []string // of the program, while the server is up
	stops []func()
	found map[row][]float64
}

// serve starts a server that stop will end, and waits until it is ready.
func (s *site) serve(ctx context.Context, cmd *exec.Cmd, ready func() bool) error {
	out, err := os.Create(s.data + ".log")
	if err != nil {
		return err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = out, out, syscall.SIGINT
	if err := cmd.Start(); err != nil {
		return err
	}
	s.stops = append(s.stops, func() {
		_ = cmd.Process.Signal(os.Interrupt) // fails only if it has ended
		_ = cmd.Wait()
	})
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for !ready() {
		if err := journal.Pause(ctx, 20*time.Millisecond); err != nil {
			said, _ := os.ReadFile(out.Name())
			return fmt.Errorf("the server did not start: %w\n%s", err, said)
		}
	}
	return nil
}

func (s *site) up(ctx context.Context) (err error) {
	s.args, err = s.start(ctx, s)
	return err
}

func (s *site) stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.stops = nil
}

func (s *site) wipe() error {
	s.stop()
	return errors.Join(os.RemoveAll(s.data), os.Mkdir(s.data, 0o700))
}

func (s *site) afresh(ctx context.Context) error {
	if err := s.wipe(); err != nil {
		return err
	}
	return s.up(ctx)
}

const trialTime = 3 * time.Minute

// try runs the program once, with flags written as for fmt, and returns its figures.
func (s *site) try(ctx context.Context, format string, values ...any) (figures map[string]float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTime)
	defer cancel()
	flags := fmt.Sprintf(format, values...)
	cmd := exec.CommandContext(ctx, s.program, slices.Concat(s.args, strings.Fields(flags))...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &figures)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flags, err)
	}
	return figures, nil
}

// stored adds up the data's files, leaving out write-ahead logs that are reused.
func (s *site) stored() (size int64, err error) {
	err = filepath.Walk(s.data, func(_ string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case info.Name() == "pg_wal":
			return filepath.SkipDir
		case !info.IsDir():
			size += info.Size()
		}
		return nil
	})
	return size, err
}
