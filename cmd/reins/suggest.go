package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// suggest returns a command, about a tenant's run or request, that the user can paste. flags must be quoted already.
func (a *app) suggest(command, tenant, id string, flags ...string) string {
	flags = slices.Concat(flags, a.scope(tenant))
	if strings.HasPrefix(id, "-") {
		return commandLine(command, append(flags, "--", shellWord(id))...)
	}
	return commandLine(command, append([]string{shellWord(id)}, flags...)...)
}

func commandLine(command string, words ...string) string {
	program := "reins"
	if strings.Contains(os.Args[0], "go-build") {
		program = "go run ./cmd/reins"
	}
	return strings.Join(append([]string{program, command}, words...), " ")
}

// scope returns the flags with which another command reaches this one's journal, and a tenant's
// runs there. Without them it could act on another run with the same id. A URL's password is left out.
func (a *app) scope(tenant string) (flags []string) {
	if tenant == schemas.DefaultTenant && a.tenant == "" {
		tenant = ""
	}
	for _, flag := range [][2]string{
		{"--tenant", tenant}, {"--journal", journal.Redact(a.journal)},
		{"--creds", a.creds}, {"--tlsca", a.tlsCA}, {"--tlscert", a.tlsCert}, {"--tlskey", a.tlsKey},
	} {
		if flag[1] != "" {
			flags = append(flags, flag[0], shellWord(flag[1]))
		}
	}
	return flags
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// shellWord quotes text for a shell, and leaves no hidden character in it.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case display.Escape(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	// Only these quotes turn an escape back into its character, and only \x does so in every locale.
	var word strings.Builder
	for _, b := range []byte(text) {
		switch {
		case b == '\\' || b == '\'':
			word.Write([]byte{'\\', b})
		case b < ' ' || b > '~':
			fmt.Fprintf(&word, `\x%02x`, b)
		default:
			word.WriteByte(b)
		}
	}
	return "$'" + word.String() + "'"
}

var raisingFlag = map[schemas.Reason]string{
	schemas.BudgetSteps: "--max-steps N", schemas.BudgetTokens: "--max-tokens N",
	schemas.BudgetCost: "--max-cost DOLLARS", schemas.BudgetTime: "--max-time TIME",
}

// nextCommand suggests what gets a stopped run going again, or closes it. It returns "" if nothing is needed.
func (a *app) nextCommand(run schemas.Summary) string {
	command := func(name string, flags ...string) string { return a.suggest(name, run.Tenant, run.ID, flags...) }
	switch {
	case run.Removed:
	case run.Reason == schemas.NeedsApproval:
		return command("approvals")
	case run.Reason == schemas.InDoubt:
		return fmt.Sprintf("find out what happened, then %s, or --not-done", command("resolve", "--done"))
	case run.Reason == schemas.Diverged:
		return fmt.Sprintf("put the code back and %s, or %s", command("resume"), command("resume", "--accept-divergence"))
	case run.Status == schemas.Parked:
		return fmt.Sprintf("%s, or %s", command("resume"), command("cancel"))
	case raisingFlag[run.Reason] != "" && run.Parent == "":
		return "to go on, " + command("resume", raisingFlag[run.Reason])
	case unacknowledged(run):
		return "once you have dealt with it, " + command("acknowledge")
	}
	return ""
}

func (a *app) printNext(run schemas.Summary) {
	if next := a.nextCommand(run); next != "" {
		fmt.Fprintln(a.stdout, "\nNext: "+next)
	}
}
