package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/reins/reins"
)

// bank is a file with a line for each payment. It does not deduplicate: asked twice, it pays twice.
type bank string

type refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

func (b bank) pay(reference string, r refund) error {
	f, err := os.OpenFile(string(b), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, reference, r.Order, r.Cents)
	return errors.Join(err, f.Close())
}

// count returns how many payments the bank's statement has with that text.
func (b bank) count(text string) (int, error) {
	statement, err := os.ReadFile(string(b))
	return strings.Count(string(statement), text), err
}

// refundRun refunds an order. paid is called once the money has moved, before the result is stored.
func (s Stage) refundRun(ctx context.Context, b bank, paid func(context.Context)) (reins.Summary, error) {
	return s.run(ctx, "crash", "Refund order 4711.", func(ctx context.Context) (string, error) {
		order, err := reins.Step(ctx, "lookup", "4711", func(_ context.Context, id string) (refund, error) {
			s.say("looks up the order")
			return refund{id, 2500}, nil
		}, reins.Read)
		if err != nil {
			return "", err
		}
		return reins.Step(ctx, "refund", order, func(ctx context.Context, r refund) (string, error) {
			if err := b.pay(reins.IdempotencyKey(ctx), r); err != nil {
				return "", err
			}
			paid(ctx)
			return "refunded", nil
		}, reins.Write, reins.ReadBack(func(ctx context.Context, _ refund) (string, bool, error) {
			found, err := b.count(reins.IdempotencyKey(ctx))
			s.say("the refund has an intent and no result, so its read-back asks the bank: %d found", found)
			return "refunded", found > 0, err
		}))
	})
}

// DoomedWorker starts the refund, writes a line to out once it has paid, and waits to be killed.
func DoomedWorker(ctx context.Context, j *reins.Journal, id, tenant, bankFile string, out io.Writer) error {
	s := Stage{Journal: j, ID: id, Tenant: tenant, Out: io.Discard}
	summary, err := s.refundRun(ctx, bank(bankFile), func(ctx context.Context) {
		fmt.Fprintln(out, "paid")
		<-ctx.Done()
	})
	return errors.Join(err, errors.New(summary.Message))
}

func crash(ctx context.Context, s Stage) (reins.Summary, error) {
	file, err := os.CreateTemp("", "reins-demo-bank-")
	if err != nil {
		return reins.Summary{}, err
	}
	defer func() { _ = errors.Join(file.Close(), os.Remove(file.Name())) }() // a temporary file
	b := bank(file.Name())
	if err := s.killAfterPayment(ctx, b); err != nil {
		return reins.Summary{}, err
	}
	s.say("this process calls Run with the same id; the lookup is replayed from the journal")
	summary, err := s.refundRun(ctx, b, func(context.Context) { s.say("pays the refund") })
	if err != nil {
		return summary, err
	}
	payments, err := b.count("\n")
	s.say("payments on the bank's statement: %d", payments)
	if err == nil && payments != 1 {
		err = fmt.Errorf("the refund was paid %d times", payments)
	}
	return summary, err
}

func (s Stage) killAfterPayment(ctx context.Context, b bank) error {
	worker := exec.CommandContext(ctx, s.Worker.Args[0], append(s.Worker.Args[1:], s.ID, string(b))...)
	var complaints strings.Builder
	worker.Env, worker.Stderr = s.Worker.Env, &complaints
	out, err := worker.StdoutPipe()
	if err == nil {
		err = worker.Start()
	}
	if err != nil {
		return err
	}
	_, err = bufio.NewReader(out).ReadString('\n')
	_ = worker.Process.Kill() // it fails only if the worker has ended, which err then shows
	if ended := worker.Wait(); err != nil {
		return fmt.Errorf("the worker ended before it paid (%w): %s", ended, complaints.String())
	}
	s.say("worker process %d looks up the order and pays a refund of $25.00", worker.Process.Pid)
	s.say("kill -9 %d, before the result is stored", worker.Process.Pid)
	return nil
}
