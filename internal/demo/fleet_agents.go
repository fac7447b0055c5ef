package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/reins/reins"
	"github.com/reins/reins/journal"
)

// plot is the turn that a run's story takes.
type plot string

const (
	smooth     plot = "smooth"
	loops      plot = "loops"
	escalates  plot = "escalates"
	overspends plot = "overspends"
	lingers    plot = "lingers"
	fails      plot = "fails"
	asks       plot = "asks"
	doubts     plot = "doubts"
	aborts     plot = "aborts"
)

type task struct {
	Order int  `json:"order"`
	Plot  plot `json:"plot"`
}

type object = map[string]any

// actor plays the model and the tools. With a clock its calls take their time on that, and no real time.
type actor struct{ clock *pastClock }

func (a actor) agents() map[string]func(context.Context, task) (string, error) {
	return map[string]func(context.Context, task) (string, error){"support": a.support, "refunds": a.refunds, "coder": a.coder, "research": a.research}
}

// take lets about d go by.
func (a actor) take(ctx context.Context, d time.Duration) error {
	if d = d/2 + rand.N(d); a.clock == nil {
		return journal.Pause(ctx, d)
	}
	a.clock.skip(d)
	return nil
}

// scene is a series of steps. After one has stopped the run, the rest do nothing.
type scene struct {
	actor
	ctx  context.Context
	turn int
	err  error
}

func (s *scene) think(about, answer string) {
	if s.err != nil {
		return
	}
	s.turn++
	tokens := reins.Tokens{InputUncached: int64(1800 + 420*min(s.turn, 8)), Output: int64(4 * len(answer))}
	used := reins.Usage{Tokens: tokens, Cost: reins.Money(3000*tokens.InputUncached + 15000*tokens.Output)}
	hold := used
	hold.Cost *= 2
	_, s.err = reins.Model(s.ctx, "think", object{"last_message": about}, func(ctx context.Context, _ object) (string, error) {
		return answer, errors.Join(s.take(ctx, 1400*time.Millisecond), reins.Charge(ctx, "scripted-model", used))
	}, reins.Estimate(hold))
}

// call plays a tool that answers with result, or fails with it if it is an error.
// It returns what the model would be told of a call that was refused or that failed, or "".
func (s *scene) call(tool string, effect reins.Effect, args object, result any) (problem string) {
	if s.err != nil {
		return ""
	}
	_, err := reins.Step(s.ctx, tool, args, func(ctx context.Context, _ object) (any, error) {
		if err := s.take(ctx, 350*time.Millisecond); err != nil {
			return nil, err
		}
		if err, failed := result.(error); failed {
			return nil, err
		}
		return result, nil
	}, effect)
	problem, forModel := reins.ForModel(err)
	if !forModel {
		s.err = err
	}
	return problem
}

func (s *scene) lookUp(order int) {
	s.think(fmt.Sprintf("A customer writes about order %d.", order), "I will look the order up first.")
	s.call("lookup_order", reins.Read, object{"order": order}, object{"customer": "cus_8841", "status": "delivered", "total": 349})
}

func (s *scene) end(output string) (string, error) {
	if s.err != nil {
		return "", s.err
	}
	return output, nil
}

func (a actor) support(ctx context.Context, t task) (string, error) {
	s := &scene{actor: a, ctx: ctx}
	s.lookUp(t.Order)
	for s.err == nil && (t.Plot == loops || t.Plot == escalates) {
		s.think("The policy has not been found yet.", "The knowledge base should have it. I will search there.")
		s.call("search_kb", reins.Read, object{"query": "refund policy damaged goods"}, object{"results": []string{}})
	}
	if t.Plot == fails {
		if problem := s.call("fetch_invoice", reins.Read, object{"order": t.Order}, errors.New("billing answered 403: the account is closed")); problem != "" {
			return "", errors.New("the invoice cannot be had from billing")
		}
	}
	s.think("The order was delivered.", "It was left with a neighbour on Tuesday. I will tell the customer.")
	s.call("reply", reins.Idempotent, object{"to": "cus_8841", "text": "Your parcel is with your neighbour at number 12."}, "sent")
	return s.end("The customer has been told where the parcel is.")
}

func (a actor) refunds(ctx context.Context, t task) (string, error) {
	s := &scene{actor: a, ctx: ctx}
	s.lookUp(t.Order)
	s.think("The order was delivered, and paid in full.", "The claim is within the policy. I will issue the refund.")
	args, result := object{"order": t.Order, "amount": 7.5, "currency": "USD", "to": "card ending 4242"}, any(object{"refund": "re_3109"})
	switch t.Plot {
	case asks:
		args["amount"] = 349
	case doubts:
		result = reins.Transient(errors.New("the bank's connection was cut before it answered"))
	}
	if problem := s.call("issue_refund", reins.Write, args, result); problem != "" {
		s.think(problem, "I may not refund this. I will pass the ticket to the support team.")
		return s.end("No refund was made.")
	}
	s.call("reply", reins.Idempotent, object{"to": "cus_8841", "text": "Your refund is on its way."}, "sent")
	return s.end("Refunded.")
}

func (a actor) coder(ctx context.Context, t task) (string, error) {
	s := &scene{actor: a, ctx: ctx}
	if t.Plot == aborts {
		s.think("Rotate the password.", "I will write the new one to the vault.")
		problem := s.call("vault_list", reins.Read, object{"path": "staging/db"}, errors.New("permission denied for role ci-agent"))
		s.think(problem, "I have no access, and should not look for a way around that.")
		if s.err == nil {
			s.err = reins.Abort(ctx, []byte(`{"reason":"The vault refuses this agent's role.","attempted":["listing staging/db as ci-agent"],`+
				`"needs_human":"Grant ci-agent access to staging/db, or rotate the password by hand."}`))
		}
		return "", s.err
	}
	files := []string{"cart/total.go", "tax/rates.go", "checkout/session.go"}[:1+t.Order%3]
	for i, file := range files {
		s.think(fmt.Sprintf("%d tests fail.", len(files)-i), "The rounding in "+file+" is the cause. I will fix it.")
		s.call("edit_file", reins.Write, object{"path": file, "replace": "math.Floor(", "with": "math.Round("}, "ok")
		s.call("run_tests", reins.Read, object{"package": "./..."}, fmt.Sprintf("%d passed, %d failed", 42-len(files)+i+1, len(files)-i-1))
	}
	return s.end("All 42 tests pass.")
}

var vocabulary = strings.Fields("pulp fibre carton pallet freight tariff mill kraft liner compost starch film resin batch audit margin " +
	"quota depot barge warehouse certificate forest moisture coating glue print lease discount contract penalty harbour customs")

func (a actor) research(ctx context.Context, t task) (string, error) {
	_, err := reins.Parallel(ctx, []string{"prices", "terms", "reviews"}, func(ctx context.Context, topic string) (string, error) {
		out, err := reins.Child(ctx, topic, func(ctx context.Context) (string, error) {
			s, dice := &scene{actor: a, ctx: ctx}, rand.New(rand.NewPCG(uint64(t.Order), uint64(len(topic))))
			for page := 1; s.err == nil && page <= 150; page++ {
				word := func() string { return vocabulary[dice.IntN(len(vocabulary))] }
				supplier := word() + "-" + word()
				s.think("The survey is not complete.", "Next I will read what "+supplier+" publishes.")
				s.call("fetch_page", reins.Read, object{"url": "https://" + supplier + ".example/" + topic},
					fmt.Sprintf("%s: %d pages on %s, %s and %s.", supplier, 2+dice.IntN(90), word(), word(), word()))
			}
			return s.end("Read 150 suppliers' " + topic + ".")
		}, reins.Goal("Collect the suppliers' "+topic+"."))
		return out.Value, errors.Join(err, out.Err())
	})
	if err != nil {
		return "", err
	}
	return "The survey is written.", nil
}
