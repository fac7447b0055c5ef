package main

import (
	"cmp"
	"context"

	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/process"
	"github.com/reins/reins/internal/secrets"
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
	command := a.command(args, append(environment(url), runURLVariable+"="+replaying))
	exit, err := process.Run(command, recording.Stopped(), process.Patience{Grace: f.grace, Kill: killAfter})
	if err != nil {
		return err
	}
	return a.reportReplay(f.replay, recording, exit.Status)
}

// reportReplay says how far a replay came, and returns the exit status.
func (a *app) reportReplay(id string, recording *gateway.Replay, status int) (err error) {
	given, total, why := recording.Progress()
	a.say("replayed %d of %s of run %s; no provider was called", given, plural(total, "answer"), shellWord(id))
	report := struct {
		ID       string `json:"id"`
		Replayed int    `json:"replayed"`
		Recorded int    `json:"recorded"`
		Stopped  string `json:"stopped,omitzero"`
	}{ID: id, Replayed: given, Recorded: total}
	if why != nil {
		if status, report.Stopped = exitHalted, secrets.MaskText(why.Message); why.AtTool {
			report.Stopped += " Give --run-tools to let it."
		}
		a.say("the replay stopped: %s", report.Stopped)
	}
	if a.json {
		err = printJSON(a.stdout, report)
	}
	return cmp.Or[error](err, exitStatus(status))
}

func (a *app) loadReplay(ctx context.Context, f runFlags) (*gateway.Replay, error) {
	store, err := a.openStore(ctx, existing)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	_, run, err := operator.Operator{Store: store, Tenant: a.tenant}.Recording(ctx, f.replay)
	if err != nil {
		return nil, err
	}
	return gateway.NewReplay(run, f.runTools)
}
