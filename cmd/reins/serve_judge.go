package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/reins/reins/adapters/judge"
	"github.com/reins/reins/consumers/guard"
)

// judgeFlags name the model that scores runs. Its key is no flag, since anyone can list a process's arguments.
type judgeFlags struct{ config judge.Config }

func (f *judgeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.config.URL, "judge-url", "", "base `URL` of an OpenAI-compatible API for the model judge; its key is $REINS_JUDGE_KEY")
	flags.StringVar(&f.config.Model, "judge-model", "", "the judge's `MODEL`")
	flags.Int64Var(&f.config.MaxOutput, "judge-max-output", 0, "cap the judge's answer, reasoning included, at `N` tokens (default 1024)")
}

// model returns nil if none was named.
func (f judgeFlags) model(prices pricesFlag) (guard.Judge, error) {
	if f.config == (judge.Config{}) {
		return nil, nil
	}
	table, err := prices.load()
	if err != nil {
		return nil, err
	}
	f.config.Key, f.config.Prices = os.Getenv("REINS_JUDGE_KEY"), table
	client, err := judge.New(f.config)
	if err != nil {
		return nil, usageError{err}
	}
	return client, nil
}
