package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"

	"github.com/reins/reins"
	"github.com/reins/reins/internal/race"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"reins": main, "agent": agentMain, "chat": chatMain})
}

// TestScripts runs the transcripts in testdata/script. Each has a journal of its own, and beyond testscript's commands:
//
//	agent ID CALL...   a program that makes the calls as one run; see agentMain
//	field PATH VAR     set VAR to a field of the JSON on the first line of stdout
//	status N CMD...    run a command, which must exit with status N
func TestScripts(t *testing.T) { runScripts(t, "testdata/script") }

func TestScriptsInBulk(t *testing.T) {
	race.SkipBulk(t)
	runScripts(t, "testdata/bulk")
}

func runScripts(t *testing.T, dir string) {
	shared, err := filepath.Abs("../../../shared")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("REINS_JOURNAL", filepath.Join(env.WorkDir, "journal"))
			env.Setenv("REINS_OPERATOR", "tester")
			env.Setenv("SHARED", shared)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Condition: func(condition string) (bool, error) {
			if condition != "shared" {
				return false, fmt.Errorf("unknown condition %q", condition)
			}
			_, err := os.Stat(shared)
			return err == nil, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"field": fieldCommand, "status": statusCommand},
	})
}

func fieldCommand(ts *testscript.TestScript, _ bool, args []string) {
	line, _, _ := strings.Cut(ts.ReadFile("stdout"), "\n")
	value := gjson.Get(line, args[0])
	if !value.Exists() {
		ts.Fatalf("no %s in %s", args[0], line)
	}
	ts.Setenv(args[1], value.String())
}

func statusCommand(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

// agentMain makes each call, given as EFFECT:NAME:JSON, at a cent apiece, and
// prints the outcome. A tool answers with its argument. One named die ends the
// process, unless $SURVIVE is set. $POLICY, $TENANT and $CUSTOMER describe the run.
func agentMain() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	j, err := reins.Open(ctx, os.Getenv("REINS_JOURNAL"))
	check(err)
	defer j.Close()
	var policy reins.Policy
	if source := os.Getenv("POLICY"); source != "" {
		policy, err = reins.LoadPolicy(source)
		check(err)
	}
	out, err := reins.Run(ctx, j, os.Args[1], policy, func(ctx context.Context) (results []string, _ error) {
		for _, call := range os.Args[2:] {
			result, err := scriptedCall(ctx, strings.SplitN(call, ":", 3))
			if text, ok := reins.ForModel(err); ok {
				result = []byte(text)
			} else if err != nil {
				return results, err
			}
			results = append(results, string(result))
		}
		return results, nil
	}, reins.Agent("script"), reins.Goal("Serve "+os.Getenv("CUSTOMER")), reins.Tenant(os.Getenv("TENANT")), reins.Label("customer", os.Getenv("CUSTOMER")))
	check(err)
	fmt.Println(out.Status, out.Reason, out.Value)
}

func scriptedCall(ctx context.Context, call []string) (json.RawMessage, error) {
	cent := reins.Usage{Cost: reins.Cent, Tokens: reins.Tokens{InputUncached: 7, Output: 3}}
	return reins.Step(ctx, call[1], json.RawMessage(call[2]), func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		if fmt.Println("ran", call[1]); call[1] == "die" && os.Getenv("SURVIVE") == "" {
			os.Exit(9)
		}
		return args, reins.Charge(ctx, "", cent)
	}, reins.Effect(call[0]), reins.Estimate(cent))
}
