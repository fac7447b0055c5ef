package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/process"
	"github.com/reins/reins/journal"
)

// replaying stands in for the run's URL during a replay, which has no run.
const replaying = "replay"

// replayAgent runs the command against a recording. It writes nothing.
func (a *app) replayAgent(ctx context.Context, f runFlags, args []string) error {
	recording, err := a.loadReplay(ctx, f)
	if err != nil {
		return err
	}
	l, err := a.listenLocally(&gateway.Gateway{Replay: recording})
	if err != nil {
		return err
	}
	defer l.close()
	url := l.listener.URL() + l.gateway.Signer.Path(journal.RunKey{TreeKey: journal.KeyOf("replay", "replay")})
	l.serve()
	command := process.Command{Args: args, Env: append(environment(url), runURLVariable+"="+replaying), Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
	exit, err := process.Run(command, recording.Stopped(), process.Patience{Grace: f.grace, Kill: 3 * time.Second})
	if err != nil {
		return err
	}
	given, total, why := recording.Progress()
	a.say("replayed %d of %s of run %s; no provider was called", given, plural(total, "answer"), shellWord(f.replay))
	report := struct {
		ID       string `json:"id"`
		Replayed int    `json:"replayed"`
		Recorded int    `json:"recorded"`
		Stopped  string `json:"stopped,omitzero"`
	}{ID: f.replay, Replayed: given, Recorded: total}
	if why != nil {
		if exit.Status, report.Stopped = exitHalted, why.Message; why.AtTool {
			report.Stopped += " Give --run-tools to let it."
		}
		a.say("the replay stopped: %s", report.Stopped)
	}
	if a.json {
		err = printJSON(a.stdout, report)
	}
	return cmp.Or[error](err, exitStatus(exit.Status))
}

func (a *app) loadReplay(ctx context.Context, f runFlags) (*gateway.Replay, error) {
	store, err := a.openStore(ctx, existing)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	key, err := store.Locate(ctx, a.tenant, f.replay)
	if err != nil {
		return nil, err
	}
	log, err := store.Load(ctx, key.TreeKey, nil)
	if err != nil {
		return nil, err
	}
	tree := log.State
	switch {
	case tree.Removed != nil:
		return nil, engine.ErrRemoved
	case tree.Run(key.Path) == nil:
		return nil, fmt.Errorf("%w: %q", journal.ErrNoRun, f.replay)
	}
	return gateway.NewReplay(tree.Run(key.Path), f.runTools)
}
