package gateway

import (
	"context"
	"errors"
	"slices"

	"github.com/reins/reins/adapters/providers"
	"github.com/reins/reins/internal/engine"
)

// source is where a turn gets its answers, and the word on their tool calls.
type source interface {
	// answer returns the model's answer in a round, counted from zero.
	answer(ctx context.Context, round int) (*answer, error)
	// gate returns which of the answer's tool calls the client is not to have.
	gate(ctx context.Context, round int, a *answer) (providers.Withheld, error)
	// refused keeps an exchange that the client will not see.
	refused(ctx context.Context, round int, exchange providers.Amendment) error
}

// turn answers the client. If every call that the model makes is refused, the
// model is told so and asked again, since a client takes no call for success.
// Each round is a step, so the budget and the loop guards end a stubborn one.
func (x *relay) turn(ctx context.Context, from source) error {
	for round := 0; ; round++ {
		a, err := from.answer(ctx, round)
		if err != nil {
			return err
		}
		withheld, err := from.gate(ctx, round, a)
		switch {
		case err != nil:
			return err
		case !withheld.All():
			return x.deliver(a, withheld)
		case x.req.Final:
			return stop(codeRefused, withheld.String())
		}
		if err := x.unshelve(ctx); err != nil {
			return err
		}
		if err := from.refused(ctx, round, x.req.Exchange(a.reply, withheld, x.splice.NextReply())); err != nil {
			return err
		}
	}
}

// deliver gives the client the rest of an answer, less the calls that are withheld.
func (x *relay) deliver(a *answer, withheld providers.Withheld) error {
	if a.calls() == nil { // none was checked, so none may pass
		withheld = slices.Repeat(providers.Withheld{providers.Refusal("incomplete")}, len(a.reply.Calls))
	}
	switch {
	case errors.As(a.err, new(*engine.StopError)):
		return a.err
	case a.stream && (a.err != nil || a.reply.Cut) && x.out.streaming():
		x.out.cut()
	case a.err != nil || a.reply.Cut || (!a.stream && x.out.streaming()):
		if f := a.failure(); f != nil {
			return upstreamProblem(f.Message)
		}
		return upstreamProblem("it is not a stream")
	case a.stream:
		rest, err := x.splice.Rest(a.held, a.reply, withheld)
		if err != nil {
			return stop(codeRefused, withheld.String()+" The answer's other calls are lost, since "+err.Error()+".")
		}
		x.out.write(rest, false)
	default:
		x.out.whole(a.status, a.header, a.reply.Without(a.body, withheld))
	}
	return nil
}
