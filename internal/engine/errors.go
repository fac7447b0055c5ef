package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"syscall"

	"github.com/reins/reins/schemas"
)

// Conditions that callers can test for with errors.Is.
var (
	ErrTakenOver  = errors.New("another worker has taken the run over")
	errHandedOver = errors.New("the worker is shutting down, and has handed the run over")
	ErrRemoved    = errors.New("the run has been pruned or erased, and its id cannot run again")

	errNoRun   = errors.New("the context is not that of a run: use the one that Run passes to the agent")
	errNested  = errors.New("steps cannot be nested: for a sub-agent, call Child from the agent itself")
	errRunOver = errors.New("the agent's function has returned")
)

// StopError tells an agent that its run has been halted or parked. Return it.
type StopError struct {
	Reason  schemas.Reason
	Message string
	Parked  bool
}

func (e *StopError) Error() string {
	if e.Parked {
		return fmt.Sprintf("run parked (%s): %s", e.Reason, e.Message)
	}
	return fmt.Sprintf("run halted (%s): %s", e.Reason, e.Message)
}

// Refusal is a call that was not made. Its text is meant for the model.
type Refusal struct {
	Guard   schemas.Guard
	Message string
}

func (e *Refusal) Error() string { return e.Message }

// StepError is a step's error as the journal has it, which is the same the
// first time and on a replay. It does not wrap the original error.
type StepError struct {
	Name    string
	Kind    schemas.FailureKind
	Code    string // from an error with the method ErrorCode() string
	Message string

	run   *session
	key   string
	model bool
}

func (e *StepError) Error() string { return fmt.Sprintf("%s: %s", e.Name, e.Message) }

// Is matches context.DeadlineExceeded after a time-out, and context.Canceled after an interruption.
func (e *StepError) Is(target error) bool {
	return (e.Kind == schemas.FailureTimeout && target == context.DeadlineExceeded) ||
		(e.Kind == schemas.FailureInterrupted && target == context.Canceled)
}

// TransientError marks an error that may pass, and after which the call may or may not have happened.
type TransientError struct{ Err error }

func (e *TransientError) Error() string { return e.Err.Error() }
func (e *TransientError) Unwrap() error { return e.Err }

// InvalidResultError reports a call that ran, and whose result cannot be stored.
type InvalidResultError struct{ Err error }

func (e *InvalidResultError) Error() string {
	return "the call ran, but its result cannot be stored: " + e.Err.Error()
}

// transient reports whether a call may have been cut off on its way, rather than answered.
func transient(err error) bool {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return true
	}
	if request, ok := errors.AsType[*url.Error](err); ok && errors.Is(request, io.EOF) {
		return true
	}
	return errors.As(err, new(*TransientError)) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

type panicError struct {
	value string
	stack []byte
}

func (e *panicError) Error() string { return "panic: " + e.value + "\n\n" + string(e.stack) }
