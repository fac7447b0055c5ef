//go:build unix

package process

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

var forwarded = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}

func interrupts(s os.Signal) bool {
	return s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP
}

// group is a command's process group.
type group struct {
	cmd   *exec.Cmd
	id    int
	tty   *os.File    // nil without a terminal
	modes *term.State // as the command found them, if it was given the terminal
}

func start(cmd *exec.Cmd) (*group, error) {
	g := &group{cmd: cmd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	g.tty, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0) // without one there is nothing to hand over
	// In a pipeline the terminal may be another command's. Then this one gets it only if it asks.
	if isTerminal(cmd.Stdin) && isTerminal(cmd.Stdout) && g.foreground() == syscall.Getpgrp() {
		g.modes, _ = term.GetState(int(g.tty.Fd()))
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, int(g.tty.Fd())
	}
	err := cmd.Start()
	signal.Ignore(syscall.SIGTTOU) // from the background, this process still writes to the terminal and takes it back
	if err != nil {
		if cmd.SysProcAttr.Foreground {
			g.give(syscall.Getpgrp())
		}
		return nil, err
	}
	g.id = cmd.Process.Pid
	return g, nil
}

func isTerminal[T any](stream T) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// foreground returns the group that has the terminal, or -1.
func (g *group) foreground() int {
	if g.tty != nil {
		if id, err := unix.IoctlGetInt(int(g.tty.Fd()), unix.TIOCGPGRP); err == nil {
			return int(int32(id))
		}
	}
	return -1
}

func (g *group) give(id int) {
	_ = unix.IoctlSetPointerInt(int(g.tty.Fd()), unix.TIOCSPGRP, id) // a terminal that has gone needs no owner
}

func (g *group) close() {
	if g.foreground() == g.id {
		g.give(syscall.Getpgrp())
	}
	if g.tty != nil {
		g.tty.Close()
	}
}

// wait waits for the command to exit, which exec.Cmd cannot do while also seeing it stop.
func (g *group) wait() (Exit, error) {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(g.id, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return Exit{}, err
		case status.Stopped():
			g.stopped(status.StopSignal())
			continue
		}
		_ = g.cmd.Wait() // it finds no process, and waits for any copying of output
		if !status.Signaled() {
			return Exit{Status: status.ExitStatus()}, nil
		}
		if g.modes != nil && g.foreground() == g.id { // it had no chance to leave raw mode
			_ = term.Restore(int(g.tty.Fd()), g.modes)
		}
		return Exit{128 + int(status.Signal()), interrupts(status.Signal())}, nil
	}
}

// stopped does for the command what a shell's job control would.
func (g *group) stopped(by syscall.Signal) {
	own := syscall.Getpgrp()
	wantsTerminal := by == syscall.SIGTTIN || by == syscall.SIGTTOU
	if g.tty == nil || (by == syscall.SIGSTOP && g.foreground() != g.id) {
		return // whoever stopped it will continue it
	}
	if !wantsTerminal || g.foreground() != own {
		if g.foreground() == g.id {
			g.give(own)
		}
		continued := make(chan os.Signal, 1)
		signal.Notify(continued, syscall.SIGCONT)
		defer signal.Stop(continued)
		_ = syscall.Kill(0, syscall.SIGTSTP) // the shell sees its job stop
		select {
		case <-continued:
		case <-time.After(time.Second): // with no shell to continue it, a group is not stopped
		}
	}
	if g.foreground() == own {
		g.give(g.id)
	}
	g.signal(syscall.SIGCONT)
}

// signal fails only if the whole group has gone.
func (g *group) signal(s os.Signal) { _ = syscall.Kill(-g.id, s.(syscall.Signal)) }

func (g *group) terminate() {
	g.signal(syscall.SIGTERM)
	g.signal(syscall.SIGCONT)
}

func (g *group) kill() { g.signal(syscall.SIGKILL) }

func (g *group) alive() bool { return syscall.Kill(-g.id, 0) == nil }
