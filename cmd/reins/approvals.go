package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/secrets"
)

func (a *app) approvalsCommand() *cobra.Command {
	var reveal bool
	cmd := &cobra.Command{
		Use:     "approvals [RUN]",
		Short:   "List the calls that wait for a person, with their whole arguments",
		Example: "  reins approvals\n  reins approvals order-4711 --reveal",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
			requests, err := op.Approvals(ctx, strings.Join(args, ""))
			if err != nil {
				return err
			}
			for i := 0; i < len(requests) && !reveal; i++ {
				requests[i].Args, requests[i].Why = []byte(display.JSON(requests[i].Args)), secrets.MaskText(requests[i].Why)
			}
			return printList(a, requests, "No call waits for approval.", a.printApprovals)
		}),
	}
	cmd.Flags().BoolVar(&reveal, "reveal", false, "do not mask what looks like a secret")
	return cmd
}

func (a *app) printApprovals(requests []operator.ApprovalRequest) error {
	t := newTable(a.stdout)
	for i, r := range requests {
		if i > 0 {
			t.row()
		}
		t.row("run", fmt.Sprintf("%s (tenant %s), step %d", r.Run, r.Tenant, r.Step))
		t.row("call", r.Name+" "+string(r.Args))
		t.row("because", r.Why)
		t.row("asked", localTime(r.Asked))
		if !r.Expires.IsZero() {
			t.row("expires", localTime(r.Expires))
		}
		t.row("answer", a.suggest("approve", r.Tenant, r.ID))
	}
	return t.flush()
}

func (a *app) decideCommand(approve bool) *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use:     "deny REQUEST",
		Short:   "Refuse one call; the model is given your note",
		Example: `  reins deny order-4711@1.Zm9vYmFy --note "refund only the shipping"`,
		Args:    takes(1),
	}
	sentence := "Denied."
	if approve {
		cmd.Use, cmd.Short, sentence = "approve REQUEST", "License one call: that step, with those arguments, once", "Approved."
		cmd.Example = "  reins approve order-4711@1.Zm9vYmFy"
	}
	cmd.Flags().StringVar(&note, "note", "", "a note for the journal")
	cmd.RunE = a.operate(existing, func(ctx context.Context, op operator.Operator, args []string) error {
		if err := op.Decide(ctx, args[0], approve, note); err != nil {
			return err
		}
		return a.acted(ctx, op, args[0][:strings.LastIndexByte(args[0], '@')], sentence)
	})
	return cmd
}
