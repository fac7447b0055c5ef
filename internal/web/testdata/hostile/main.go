// Command hostile puts a run into a journal, with the same text in every place
// that shows text. The run waits for an approval. Usage: hostile JOURNAL TEXT
package main

import (
	"context"
	"log"
	"os"

	"github.com/reins/reins"
)

func main() {
	ctx, text := context.Background(), os.Args[2]
	j, err := reins.Open(ctx, os.Args[1], reins.WithoutGuardConsumer())
	if err != nil {
		log.Fatal(err)
	}
	echo := func(_ context.Context, in string) (string, error) { return in, nil }
	_, err = reins.Run(ctx, j, text, reins.Policy{}, func(ctx context.Context) (string, error) {
		if _, err := reins.Step(ctx, text, text, echo, reins.Read); err != nil {
			return "", err
		}
		return reins.Step(ctx, text, text, echo, reins.Irreversible)
	}, reins.Tenant(text), reins.Agent(text), reins.Goal(text), reins.Label("note", text))
	if j.Close(); err != nil {
		log.Fatal(err)
	}
}
