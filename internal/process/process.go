// Package process runs a command as a shell would, in a group of its own that can be ended as a whole.
package process

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"time"
)

// Command is what to run.
type Command struct {
	Args, Env      []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Patience says how a command is stopped: it has Grace to exit by itself, and then Kill after it was asked to.
type Patience struct{ Grace, Kill time.Duration }

// Exit is how a command ended.
type Exit struct {
	// Status is 128 plus the signal's number, if one ended it.
	Status int
	// Interrupted means that it ended on Ctrl-C, a hang-up or a request to terminate.
	Interrupted bool
}

// Run runs a command, and passes it the terminal and this process's signals.
// Once stop is closed, it ends the command and all that it has started.
func Run(c Command, stop <-chan struct{}, patience Patience) (Exit, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Env, c.Stdin, c.Stdout, c.Stderr
	signals := catchForwarded()
	defer signal.Stop(signals)
	g, err := start(cmd)
	if err != nil {
		return Exit{}, err
	}
	defer g.close()
	return g.supervise(signals, stop, patience)
}

func catchForwarded() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, s := range forwarded {
		if !signal.Ignored(s) { // under nohup, the command should ignore it too
			signal.Notify(signals, s)
		}
	}
	return signals
}

// supervise waits for the command to exit. It sets stop to nil once that has been closed.
func (g *group) supervise(signals <-chan os.Signal, stop <-chan struct{}, patience Patience) (Exit, error) {
	var exit Exit
	exited := make(chan error, 1)
	go func() {
		var err error
		exit, err = g.wait()
		exited <- err
	}()
	var terminate, kill <-chan time.Time
	for asked := false; ; {
		select {
		case s := <-signals:
			g.signal(s)
			if asked = asked || interrupts(s); interrupts(s) && stop == nil && kill == nil { // the user cuts the grace short
				kill = time.After(patience.Kill)
			}
		case <-stop:
			stop, terminate = nil, time.After(patience.Grace)
		case <-terminate:
			if g.terminate(); kill == nil {
				kill = time.After(patience.Kill)
			}
		case <-kill:
			g.kill()
		case err := <-exited:
			select {
			case <-stop:
				stop = nil
			default:
			}
			if stop == nil {
				g.sweep(patience.Kill)
			}
			exit.Interrupted = exit.Interrupted || (asked && exit.Status != 0)
			return exit, err
		}
	}
}

// sweep ends what the command has left behind.
func (g *group) sweep(patience time.Duration) {
	g.terminate()
	for began := time.Now(); g.alive() && time.Since(began) < patience; {
		time.Sleep(10 * time.Millisecond)
	}
	g.kill()
}
