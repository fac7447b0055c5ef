package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/workload"
)

const storedRuns = 100_000

// fill stores the runs that the directory does not have yet.
func fill(ctx context.Context, _ string, j *reins.Journal) error {
	if err := park(ctx, j); err != nil {
		return err
	}
	began := time.Now()
	all, runCtx := errgroup.WithContext(ctx)
	all.SetLimit(512)
	for i := 0; i < storedRuns && runCtx.Err() == nil; i++ {
		all.Go(func() error {
			return run(runCtx, j, "run-"+strconv.Itoa(i), func(ctx context.Context) error { return steps(ctx, 50, func() {}) },
				reins.Tenant("tenant-"+strconv.Itoa(i%10)), reins.Agent("agent-"+strconv.Itoa(i%7)), reins.Goal(workload.Noise(100)), reins.Label("customer", strconv.Itoa(i%5000)))
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	ended := time.Now()
	_, err := j.Runs(ctx, reins.Filter{Limit: 1})
	now, peak := memory(os.Getpid())
	fmt.Printf("%d runs in %s; the index had them all %s later; %d MB resident, at most %d MB\n",
		storedRuns, ended.Sub(began).Round(time.Second), time.Since(ended).Round(time.Millisecond), now, peak)
	return errors.Join(err, approve(ctx, j))
}

// park starts or resumes a run that needs an approval, and disables a tool. Called before
// and after the rest, it leaves logs whose commits have the whole history between them.
func park(ctx context.Context, j *reins.Journal) error {
	_, err := reins.Run(ctx, j, "parked", reins.Policy{}, func(ctx context.Context) (string, error) {
		return reins.Step(ctx, "pay", 1, func(context.Context, int) (string, error) { return "paid", nil }, reins.Irreversible)
	})
	return errors.Join(err, j.As("scale").Disable(ctx, reins.TargetTool, workload.Noise(8), ""))
}

func approve(ctx context.Context, j *reins.Journal) error {
	waiting, err := j.As("scale").Approvals(ctx, "parked")
	for _, request := range waiting {
		err = errors.Join(err, j.As("scale").Approve(ctx, request.ID, ""))
	}
	return errors.Join(err, park(ctx, j))
}

// timed prints the median of five tries.
func timed(what string, try func() error) error {
	var took []time.Duration
	for range 5 {
		began := time.Now()
		if err := try(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		took = append(took, time.Since(began))
	}
	fmt.Printf("%-50s %s\n", what, median(took).Round(time.Millisecond))
	return nil
}

func history(ctx context.Context, dir, binary string) error {
	commands := func(beside string) (err error) {
		for _, line := range []string{"runs", "runs --label customer=7", "runs --json", "show run-50000", "show parked", "stats"} {
			err = errors.Join(err, timed(line+beside, func() error {
				return exec.CommandContext(ctx, binary, append(strings.Fields(line), "--journal", dir)...).Run()
			}))
		}
		return err
	}
	if err := commands(""); err != nil {
		return err
	}
	s, err := serve(ctx, dir, binary)
	if err != nil {
		return err
	}
	err = errors.Join(timed("the first page after starting", func() error { return s.get(ctx, "/runs") }), commands(", beside serve"))
	for _, path := range []string{"/", "/runs", "/runs?label=customer%3D7", "/run?id=run-50000", "/inbox"} {
		err = errors.Join(err, timed("page "+path, func() error { return s.get(ctx, path) }))
	}
	now, _ := memory(s.Process.Pid)
	fmt.Printf("serve holds %d MB\n", now)

	write := func() error {
		return withJournal(ctx, dir, func(ctx context.Context, _ string, j *reins.Journal) error {
			return run(ctx, j, workload.Noise(12), func(ctx context.Context) error { return steps(ctx, 1, func() {}) })
		})
	}
	err = errors.Join(err, write(), s.Process.Kill())
	_ = s.Wait() // it reports the kill
	began := time.Now()
	err = errors.Join(err, write())
	fmt.Printf("after kill -9, opening, a new run and closing took %s\n", time.Since(began).Round(time.Millisecond))
	return err
}

type server struct {
	*exec.Cmd
	URL, Token string
}

func serve(ctx context.Context, dir, binary string) (*server, error) {
	s := &server{Cmd: exec.CommandContext(ctx, binary, "serve", "--json", "--listen", "127.0.0.1:0", "--journal", dir)}
	out, err := s.StdoutPipe()
	if err = errors.Join(err, s.Start()); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(out).ReadBytes('\n')
	var said struct{ URL, Token string }
	err = errors.Join(err, json.Unmarshal(line, &said))
	s.URL, s.Token = said.URL, said.Token
	return s, err
}

func (s *server) get(ctx context.Context, path string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/view"+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+s.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return err
}
