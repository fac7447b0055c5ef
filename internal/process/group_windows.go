package process

import (
	"errors"
	"os"
	"os/exec"

	"golang.org/x/sys/windows"
)

// The console sends Ctrl-C to the command by itself. It is caught only so that this process outlives it.
var forwarded = []os.Signal{os.Interrupt}

func interrupts(os.Signal) bool { return true }

// group is a job object, which the command's own children join.
type group struct {
	cmd *exec.Cmd
	job windows.Handle
}

func start(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{cmd, job}
	if err := cmd.Start(); err != nil {
		g.close()
		return nil, err
	}
	// If it cannot join, kill still ends the command itself.
	_ = cmd.Process.WithHandle(func(handle uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(handle)) })
	return g, nil
}

func (g *group) close() { _ = windows.CloseHandle(g.job) }

func (g *group) wait() (Exit, error) {
	err := g.cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return Exit{Status: exit.ExitCode()}, nil
	}
	return Exit{}, err
}

func (g *group) signal(os.Signal) {}

// terminate kills, as Windows has no way to ask.
func (g *group) terminate() { g.kill() }

func (g *group) kill() {
	_ = windows.TerminateJobObject(g.job, 1)
	_ = g.cmd.Process.Kill()
}

func (g *group) alive() bool { return false }
