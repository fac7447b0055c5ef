//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/reins/reins/journal"
)

// process is a child that faults stop and start again.
type process struct {
	args, env []string
	logFile   string
	died      func(error) // called if it ends unasked
	proxy     *proxy      // its way to the cluster; nil for a server

	faulty sync.Mutex // held for the length of a fault; guards the rest
	cmd    *exec.Cmd
	asked  chan struct{} // closed before it is told to end
	ended  chan struct{}
}

func (p *process) start() error {
	out, err := os.OpenFile(p.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd, asked, ended := exec.Command(p.args[0], p.args[1:]...), make(chan struct{}), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), p.env...), out, out
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	fmt.Fprintln(out, time.Now().Format("2006/01/02 15:04:05"), "started process", cmd.Process.Pid)
	p.cmd, p.asked, p.ended = cmd, asked, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait() // ProcessState says how it ended
		select {
		case <-asked:
		default:
			p.died(fmt.Errorf("a process ended by itself (%s): see %s", cmd.ProcessState, p.logFile))
		}
	}()
	return nil
}

// shutdownTime is longer than a worker may take to drain.
const shutdownTime = 90 * time.Second

// end sends a signal and waits for the process to end.
func (p *process) end(signal syscall.Signal) error {
	if p.cmd == nil {
		return nil
	}
	cmd := p.cmd
	p.cmd = nil
	close(p.asked)
	_ = cmd.Process.Signal(signal) // fails only if it has ended already
	select {
	case <-p.ended:
		return nil
	case <-time.After(shutdownTime):
		_ = cmd.Process.Signal(syscall.SIGQUIT)
		<-p.ended
		return fmt.Errorf("a process did not shut down: see its stacks in %s", p.logFile)
	}
}

func (p *process) restart(ctx context.Context, signal syscall.Signal, down time.Duration) error {
	if err := p.end(signal); err != nil {
		return err
	}
	_ = journal.Pause(ctx, down) // a fault is undone even when the round ends
	return p.start()
}

func (p *process) freeze(ctx context.Context, d time.Duration) error {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	_ = journal.Pause(ctx, d)
	return p.cmd.Process.Signal(syscall.SIGCONT)
}
