package main

import (
	"cmp"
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
	err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), checkTenant(cmd))
	cmd.Flags().Visit(func(f *pflag.Flag) {
		optional := cmd.Hidden || f.Name == "note" || f.Name == "goal"
		if f.Value.Type() == "string" && f.Value.String() == "" && !optional {
			err = errors.Join(err, fmt.Errorf("--%s is empty: give it a value, or leave it out", f.Name))
		}
	})
	return err
}

// noTenant is the annotation that says why a command and those below it take no --tenant.
const noTenant = "no-tenant"

func refuseTenant(cmd *cobra.Command, why string) *cobra.Command {
	cmd.Annotations = map[string]string{noTenant: why}
	return cmd
}

// everyTenant marks a command that cannot be confined to a tenant, so that nobody believes that it was.
func everyTenant(cmd *cobra.Command) *cobra.Command {
	return refuseTenant(cmd, "it cannot be confined to one tenant")
}

func checkTenant(cmd *cobra.Command) error {
	for c := cmd; c != nil; c = c.Parent() {
		if why := c.Annotations[noTenant]; why != "" && cmd.Flags().Changed("tenant") {
			return fmt.Errorf("%s takes no --tenant: %s", cmd.CommandPath(), why)
		}
	}
	return nil
}

// addBuiltins adds cobra's help and completion commands, which by themselves take a wrong word for a request for help.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, words []string) error {
				topic, rest, err := root.Find(words)
				return cmp.Or(err, cobra.NoArgs(topic, rest))
			}
		case "completion":
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
		}
	}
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
