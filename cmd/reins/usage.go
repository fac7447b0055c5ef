package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkFlags refuses flags that are missing, at odds or empty. An empty value
// is usually an unset variable, and must not pass for a flag that was left out:
// --tenant would select every tenant, and --archive would prune with no archive.
func checkFlags(cmd *cobra.Command) error {
	err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	cmd.Flags().Visit(func(f *pflag.Flag) {
		optional := cmd.Hidden || f.Name == "note" || f.Name == "goal"
		if f.Value.Type() == "string" && f.Value.String() == "" && !optional {
			err = errors.Join(err, fmt.Errorf("--%s is empty: give it a value, or leave it out", f.Name))
		}
	})
	return err
}

// takes accepts exactly n arguments, and otherwise shows what they are.
func takes(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return wrongArgs(cmd, args)
		}
		return nil
	}
}

// takesSome accepts one argument or more.
func takesSome(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return wrongArgs(cmd, args)
	}
	return nil
}

func wrongArgs(cmd *cobra.Command, args []string) error {
	return fmt.Errorf("got %s, but the usage is: %s", plural(len(args), "argument"), strings.TrimSuffix(cmd.UseLine(), " [flags]"))
}
