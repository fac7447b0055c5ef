package reins

import (
	"errors"

	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/internal/operator"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// The errors of a step. Use errors.As to tell them apart.
type (
	// StopError says that the run has been halted or Parked, with the Reason and a
	// Message. The agent should return it; every later step gives it again.
	StopError = engine.StopError
	// Refusal is a call that was not made: a Guard refused it, or a person denied
	// it. Its Message is meant for the model, and the run goes on.
	Refusal = engine.Refusal
	// StepError is the error of a call that was made, as the journal has it: the
	// step's Name, and a Kind, Code and Message. It is the same the first time and
	// on a replay, so it does not wrap the original: branch on its Code, which an
	// error supplies with a method ErrorCode() string.
	StepError = engine.StepError
)

// FailureKind is the Kind of a StepError.
type FailureKind = schemas.FailureKind

// The ways in which a step fails.
const (
	FailureError       = schemas.FailureError       // the call returned an error
	FailureTransient   = schemas.FailureTransient   // an error that may pass; see Transient
	FailureTimeout     = schemas.FailureTimeout     // the call outlasted its time-out
	FailureInterrupted = schemas.FailureInterrupted // its context was cancelled
	FailurePanic       = schemas.FailurePanic
	FailureInvalid     = schemas.FailureInvalid // the call ran, but its result or usage cannot be stored
)

// ForModel returns the text to give the model as a tool's result, if err is a
// Refusal or a StepError. Otherwise ok is false, and the agent should return err.
func ForModel(err error) (text string, ok bool) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Message, true
	}
	if failed, ok := errors.AsType[*StepError](err); ok {
		return "Error: " + failed.Message, true
	}
	return "", false
}

// Transient marks an error that may pass, such as a 429 or a 5xx. A model call,
// a Read or an Idempotent tool is tried again. For any other tool it means that
// the outcome is unknown. Time-outs and cut connections count without it.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return &engine.TransientError{Err: err}
}

// Conditions to test for with errors.Is.
var (
	// ErrNoRun means that the journal has no run with that id.
	ErrNoRun = journal.ErrNoRun
	// ErrRemoved means that the run was pruned or erased. Its id cannot run again.
	ErrRemoved = engine.ErrRemoved
	// ErrTakenOver means that another worker has claimed the run.
	ErrTakenOver = engine.ErrTakenOver
	// ErrEnded means that the run had ended before it could be cancelled.
	ErrEnded = operator.ErrEnded
	// ErrAnswered means that someone else, or an expiry, answered first.
	ErrAnswered = operator.ErrAnswered
	// ErrFull means that the store has reached its limit. No step runs unrecorded.
	ErrFull = journal.ErrFull
	// ErrUnavailable means that the journal did not answer in time. The run can be resumed.
	ErrUnavailable = journal.ErrUnavailable
	// ErrClosed means that the Journal has been closed.
	ErrClosed = journal.ErrClosed
)
