package reins_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/reins/reins"
)

func search(context.Context, string) (string, error) { return "no results", nil }

func tempDir() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "reins-example-")
	must(err)
	return dir, func() { must(os.RemoveAll(dir)) }
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func openExample() (context.Context, *reins.Journal, func()) {
	dir, remove := tempDir()
	j, err := reins.Open(context.Background(), dir)
	must(err)
	return context.Background(), j, func() { j.Close(); remove() }
}

// An agent that would search for ever is halted, and the halt is an outcome.
func Example() {
	ctx := context.Background()
	dir, remove := tempDir()
	defer remove()

	j, err := reins.Open(ctx, dir) // a directory, or a nats:// URL
	if err != nil {
		panic(err)
	}
	defer j.Close()

	out, err := reins.Run(ctx, j, "ticket-4711", reins.Policy{Preset: "task"}, func(ctx context.Context) (string, error) {
		for { // a runaway agent: each step is on disk before and after it runs
			if _, err := reins.Step(ctx, "search", "refund policy", search, reins.Read); err != nil {
				return "", err
			}
		}
	})
	fmt.Println(out.Reason, "after", out.Steps, "steps", err)
	// Output: repetition_detected after 5 steps <nil>
}

type message struct {
	Role, Content string
	Tool          string          `json:",omitempty"`
	Args          json.RawMessage `json:",omitempty"`
}

// chat plays a model that searches until it is nudged, and then gives up.
func chat(ctx context.Context, conversation []message) (message, error) {
	reply := message{Role: "assistant", Tool: "search", Args: []byte(`"refund policy"`)}
	if conversation[len(conversation)-1].Role == "system" {
		reply.Tool, reply.Args = "abort", []byte(`{"reason":"Nothing is on file.","attempted":["search"],"needs_human":"Ask legal."}`)
	}
	return reply, reins.Charge(ctx, "some-model", reins.Usage{Tokens: reins.Tokens{InputUncached: 900, Output: 40}, Cost: reins.USD(0.003)})
}

func runTool(context.Context, json.RawMessage) (string, error) { return "no results", nil }

// A whole agent loop, with nudges and the abort tool.
func ExampleModel() {
	ctx, j, done := openExample()
	defer done()

	agent := func(ctx context.Context) (string, error) {
		conversation := []message{{Role: "user", Content: "What is our refund policy?"}}
		for {
			reply, err := reins.Model(ctx, "chat", conversation, chat)
			if err != nil || reply.Tool == "" {
				return reply.Content, err
			}
			var result string
			if reply.Tool == reins.AbortToolName {
				err = reins.Abort(ctx, reply.Args)
			} else {
				result, err = reins.Step(ctx, reply.Tool, reply.Args, runTool, reins.Read)
			}
			if text, ok := reins.ForModel(err); ok { // a refusal, a denial or the tool's own error
				result = text
			} else if err != nil { // halted or parked
				return "", err
			}
			conversation = append(conversation, reply, message{Role: "tool", Content: result})
			for _, notice := range reins.Notices(ctx) { // nudges, and warnings at 80% of a budget
				conversation = append(conversation, message{Role: "system", Content: notice.Message})
			}
		}
	}

	out, err := reins.Run(ctx, j, "question-1", reins.Policy{Preset: "task"}, agent)
	must(err)
	fmt.Println(out.Reason, "-", out.NeedsHuman)
	// Output: aborted_by_model - Ask legal.
}

func refund(_ context.Context, cents int) (string, error) { return fmt.Sprint("refunded ", cents), nil }

// A worker takes up a submitted run, parks it for an approval, and takes it up again.
func ExampleWorker() {
	ctx, j, done := openExample()
	defer done()
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	defer func() { stop(); must(<-stopped) }()

	worker := &reins.Worker{}
	reins.Register(worker, "refunds", func(ctx context.Context, cents int) (string, error) {
		return reins.Step(ctx, "refund", cents, refund, reins.Irreversible)
	}, reins.Version("1"))
	go func() { stopped <- worker.Run(ctx, j) }()

	must(reins.Submit(ctx, j, "order-4711", reins.Policy{}, "refunds", 2500, reins.Version("1")))
	out, err := reins.Wait[string](ctx, j, "order-4711")

	must(err)
	fmt.Println(out.Status, out.Reason)
	requests, err := j.As("support").Approvals(ctx, "order-4711")
	must(errors.Join(err, j.As("support").Approve(ctx, requests[0].ID, "")))
	out, err = reins.Wait[string](ctx, j, "order-4711")
	must(err)
	fmt.Println(out.Value)
	// Output:
	// parked needs_approval
	// refunded 2500
}

// Sub-agents run side by side, each with a cap of its own inside the tree's budget.
func ExampleChild() {
	ctx, j, done := openExample()
	defer done()
	out, err := reins.Run(ctx, j, "survey", reins.Policy{Preset: "edit"}, func(ctx context.Context) ([]string, error) {

		return reins.Parallel(ctx, []string{"prices", "terms"}, func(ctx context.Context, topic string) (string, error) {
			child, err := reins.Child(ctx, topic, func(ctx context.Context) (string, error) {
				return reins.Step(ctx, "search", topic, search, reins.Read)
			}, reins.Cap(reins.Limits{Steps: 10, Cost: reins.USD(0.50)}))
			return child.ID + ": " + child.Value, err
		})

	})
	must(err)
	fmt.Println(out.Value, out.Steps)
	// Output: [survey/prices: no results survey/terms: no results] 2
}

// After a halt, one last model call sums up from an allowance inside the budget.
func ExampleWrapUp() {
	ctx, j, done := openExample()
	defer done()
	wrapUp := reins.WrapUp(reins.Allowance{Usage: reins.Usage{Cost: reins.Cent}}, func(_ context.Context, _ reins.Summary, soFar reins.Partial) (string, error) {
		return fmt.Sprintf("%d searches were made; next was %s.", len(soFar.Done), soFar.Remaining[0]), nil
	})
	out, err := reins.Run(ctx, j, "report", reins.Policy{Limits: reins.Limits{Steps: 3}}, func(ctx context.Context) (string, error) {
		for page := 1; ; page++ {
			if _, err := reins.Step(ctx, "search", fmt.Sprint("page ", page), search, reins.Read); err != nil {
				return "", err
			}
		}
	}, wrapUp)
	must(err)
	fmt.Println(out.Reason, "-", out.Partial.Summary)
	// Output: budget_steps - 2 searches were made; next was search.
}

// The service behind a tool keeps a limit of its own.
func ExampleToolLimit() {
	ctx, j, done := openExample()
	defer done()

	limit, err := reins.NewToolLimit(j, reins.ToolLimitConfig{
		Name:   "refunds",
		PerRun: reins.ToolCap{Calls: 1},
		PerDay: reins.ToolCap{Amount: 500_000}, // cents
	})

	must(err)
	for _, key := range []string{"first", "first", "second"} {
		fmt.Println(limit.Take(ctx, reins.ToolUse{Run: "order-4711", Key: key, Amount: 2500}))
	}
	// Output:
	// <nil>
	// <nil>
	// the tool's limit is reached: 1 of 1 calls are used in this run
}

// A named subscriber gets every alert, also those from before it started.
func ExampleJournal_Subscribe() {
	ctx, j, done := openExample()
	defer done()
	_, err := reins.Run(ctx, j, "order-4711", reins.Policy{}, func(context.Context) (string, error) { return "", os.ErrNotExist })
	must(err)
	ctx, stop := context.WithCancel(ctx)
	page := func(_ context.Context, id, message string) error {
		fmt.Println(id[:6], message)
		stop()
		return nil
	}

	err = j.Subscribe(ctx, "pager", reins.AlertFilter{}, func(ctx context.Context, a reins.Alert) error {
		return page(ctx, a.ID, a.Message) // after an error, the same alert comes again
	})

	must(err)
	// Output: alert_ Run "order-4711" ended with an error (failed).
}
