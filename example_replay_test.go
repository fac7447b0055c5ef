package reins_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/reins/reins"
)

func ExampleReplay() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "reins")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	j, err := reins.Open(ctx, dir, reins.WithoutPort())
	if err != nil {
		log.Panic(err)
	}
	defer j.Close()

	refunding := func(cents int) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) {
			return reins.Step(ctx, "refund", map[string]int{"cents": cents}, func(context.Context, map[string]int) (string, error) {
				fmt.Println("money moves")
				return "refunded", nil
			})
		}
	}
	if _, err := reins.Run(ctx, j, "order-4711", reins.Policy{}, refunding(2500)); err != nil {
		log.Panic(err)
	}
	fmt.Println(reins.Replay(ctx, j, "order-4711", refunding(2500)))
	fmt.Println(reins.Replay(ctx, j, "order-4711", refunding(2600)))
	// Output:
	// money moves
	// <nil>
	// run "order-4711": The code no longer matches the recorded step 1 ("refund"): cents was 2500 and is now 2600.
}
