package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/internal/tokens"
)

func (a *app) tokensCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tokens",
		Short: "List, add and revoke the operators' tokens for the web page and the HTTP API",
		Args:  cobra.NoArgs,
		RunE:  a.withTokens(existing, a.listTokens),
	}
	cmd.AddCommand(a.addTokenCommand(), &cobra.Command{
		Use: "list", Short: "List the tokens, without their secrets",
		Args: cobra.NoArgs, RunE: cmd.RunE,
	}, &cobra.Command{
		Use: "revoke NAME", Short: "End a token, on every replica at once",
		Args: takes(1), RunE: a.withTokens(existing, a.revokeToken),
	})
	return everyTenant(cmd)
}

func (a *app) withTokens(mode access, do func(context.Context, *tokens.Keeper, []string) error) func(*cobra.Command, []string) error {
	return a.operate(mode, func(ctx context.Context, op operator.Operator, args []string) error {
		keeper, err := tokens.Open(ctx, op.Store)
		if err != nil {
			return err
		}
		return do(ctx, keeper, args)
	})
}

func (a *app) addTokenCommand() *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use:     "add NAME",
		Short:   "Make a token and print it, once; the journal records NAME as who decided",
		Example: "  reins tokens add ana\n  reins tokens add prometheus --read-only > reins.token",
		Args:    takes(1),
		RunE: a.withTokens(create, func(ctx context.Context, keeper *tokens.Keeper, args []string) error {
			secret, err := keeper.Add(ctx, args[0], readOnly)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.stdout, map[string]string{"name": args[0], "token": secret})
			}
			_, err = fmt.Fprintln(a.stdout, secret)
			fmt.Fprintln(a.stderr, "Keep this token now: only its hash is stored.")
			return err
		}),
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "the holder may look, but not act or reveal secrets")
	return cmd
}

func (a *app) listTokens(ctx context.Context, keeper *tokens.Keeper, _ []string) error {
	all, err := keeper.List(ctx)
	if err != nil {
		return err
	}
	return printList(a, all, "There are no tokens. Make one with 'reins tokens add NAME'.", a.printTokens)
}

func (a *app) printTokens(all []tokens.Token) error {
	t := newTable(a.stdout, "NAME", "MAY", "CREATED")
	for _, token := range all {
		may := "read and act"
		if token.ReadOnly {
			may = "read"
		}
		t.row(token.Name, may, localTime(token.Created))
	}
	return t.flush()
}

func (a *app) revokeToken(ctx context.Context, keeper *tokens.Keeper, args []string) error {
	if err := keeper.Revoke(ctx, args[0]); err != nil {
		return err
	}
	return printAnswer(a, map[string]string{"revoked": args[0]}, "Revoked the token %q.", args[0])
}
