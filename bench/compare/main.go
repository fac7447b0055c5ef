//go:build linux

// Command compare measures Reins, bare JetStream and peers on loopback, one after
// another in one run, and prints a table with the ratios and their targets.
//
// The data goes under $TMPDIR, so that is the disk which is measured. The peers
// need PostgreSQL installed, and npm to fetch Restate's server.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reins/reins/internal/testnats"
)

type settings struct {
	repeats int
	shrink  int
	cache   string
	only    []string // phases
}

func (s settings) scaled(n int) int { return max(n/s.shrink, 2) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

const allPhases = "startup,throughput,cancel,recovery"

func parseFlags() (s settings, chosen []system, err error) {
	userCache, _ := os.UserCacheDir() // without one, the default is below the working directory
	names := flag.String("systems", "reins,bare,dbos,restate,goworkflows", "what to measure; cluster is Reins on three replicas")
	phases := flag.String("phases", allPhases, "which measurements to take")
	flag.IntVar(&s.repeats, "repeats", 3, "times to take each measurement")
	flag.IntVar(&s.shrink, "shrink", 1, "divide the steps and children by this, to try the harness; the figures then mean nothing")
	flag.StringVar(&s.cache, "cache", filepath.Join(userCache, "reins-bench"), "keeps programs and downloads")
	if flag.Parse(); s.repeats < 1 || s.shrink < 1 || flag.NArg() > 0 {
		return s, nil, errors.New("-repeats and -shrink must be at least 1, and there are no arguments")
	}
	for phase := range strings.SplitSeq(*phases, ",") {
		if s.only = append(s.only, phase); !slices.Contains(strings.Split(allPhases, ","), phase) {
			return s, nil, fmt.Errorf("unknown phase %q: see -help", phase)
		}
	}
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.IndexFunc(systems, func(s system) bool { return s.name == name })
		if i < 0 {
			return s, nil, fmt.Errorf("unknown system %q: see -help", name)
		}
		chosen = append(chosen, systems[i])
	}
	s.cache, err = filepath.Abs(s.cache)
	return s, chosen, err
}

func compare(ctx context.Context) error {
	options, chosen, err := parseFlags()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "reins-compare-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := os.Chmod(scratch, 0o755); err != nil { // PostgreSQL may run as another user
		return err
	}
	sites := make([]*site, len(chosen))
	for i, system := range chosen {
		sites[i] = &site{system: system, settings: options, data: filepath.Join(scratch, system.name), found: map[row][]float64{}}
		if err := sites[i].prepare(ctx); err != nil {
			return err
		}
	}
	fsync, err := timeFsync(scratch)
	var columns []column
	for _, s := range sites {
		err = errors.Join(err, s.measure(ctx)) // what the others found still stands
		columns = append(columns, column{s.name, s.peer, s.found})
	}
	printTable(os.Stdout, columns)
	fmt.Printf("\nMedians of %d, with their ranges. %d cores, %s; an fsync takes %s.\n", options.repeats, runtime.NumCPU(), runtime.Version(), fsync)
	if options.shrink > 1 {
		fmt.Printf("The work was shrunk %d times, so these figures mean nothing.\n", options.shrink)
	}
	return err
}

// prepare builds and fetches all that a system needs, before anything is timed.
func (s *site) prepare(ctx context.Context) error {
	log.Print("building ", s.name)
	_, file, _, _ := runtime.Caller(0)
	s.program = filepath.Join(s.cache, "bin", s.name)
	build := exec.CommandContext(ctx, "go", "build", "-o", s.program, ".")
	build.Dir, build.Stderr = filepath.Join(filepath.Dir(file), "..", s.source), os.Stderr
	err := build.Run()
	if err == nil && s.name == "restate" {
		_, err = restateServer(ctx, s.cache)
	}
	return err
}

func (s *site) measure(ctx context.Context) (err error) {
	defer s.stop()
	if s.addresses, err = testnats.FreeAddresses(4); err != nil {
		return err
	}
	for _, p := range s.phases {
		if slices.Contains(s.only, p.name) && ctx.Err() == nil {
			log.Printf("measuring %s: %s", s.name, p.name)
			if failure := p.measure(s, ctx); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %s: %w", s.name, p.name, failure))
			}
		}
	}
	return err
}

// timeFsync returns the median time of a 4 KiB append and its fsync.
func timeFsync(dir string) (time.Duration, error) {
	f, err := os.Create(filepath.Join(dir, "fsync"))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	block, times := make([]byte, 4096), make([]float64, 300)
	for i := range times {
		began := time.Now()
		if _, err := f.Write(block); err != nil {
			return 0, err
		}
		if err := f.Sync(); err != nil {
			return 0, err
		}
		times[i] = float64(time.Since(began))
	}
	return time.Duration(median(times)).Round(time.Microsecond), nil
}
