package gateway

import (
	"errors"
	"net/http"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
	"github.com/reins/reins/journal"
)

// Codes of the gateway's own errors. A halt has its reason's code.
const (
	codeUnmetered   = "unmetered"
	codeInvalid     = "invalid_request"
	codeRefused     = "refused"
	codeUpstream    = "upstream_error"
	codeToken       = "invalid_token"
	codeUnavailable = "unavailable"
	codeSuperseded  = "superseded"
	codeReplay      = "replay_stopped"
)

func stop(code, message string) *providers.Problem {
	return &providers.Problem{Code: code, Message: message}
}

func upstreamProblem(message string) *providers.Problem {
	return &providers.Problem{Code: codeUpstream, Message: "The provider's answer could not be had: " + message, Status: http.StatusBadGateway}
}

func problemOf(err error) *providers.Problem {
	if p, ok := errors.AsType[*providers.Problem](err); ok {
		return p
	}
	if s, ok := errors.AsType[*engine.StopError](err); ok {
		return stop(string(s.Reason), s.Error())
	}
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		return stop(codeRefused, refusal.Message)
	}
	if errors.Is(err, journal.ErrUnavailable) || errors.Is(err, journal.ErrClosed) {
		return &providers.Problem{Code: codeUnavailable, Message: err.Error(), Status: http.StatusServiceUnavailable}
	}
	return stop(codeInvalid, err.Error())
}
