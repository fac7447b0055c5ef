package traces

import (
	"context"

	"go.opentelemetry.io/otel/attribute"

	"github.com/reins/reins/internal/display"
	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/journal"
	"github.com/reins/reins/schemas"
)

// maxContent is how much of one payload a span carries.
const maxContent = 16 << 10

// contentOf reads the goals, arguments and results of records, if that was asked for. Secrets are masked.
func (x *Exporter) contentOf(records []*record) map[*record][]attribute.KeyValue {
	if !x.content {
		return nil
	}
	content, steps := map[*record][]attribute.KeyValue{}, map[journal.TreeKey][]*record{}
	for _, r := range records {
		if r.run == nil {
			steps[r.tree()] = append(steps[r.tree()], r)
		} else if goal := r.run.start.Goal; goal != "" {
			content[r] = append(content[r], attribute.String("reins.run.goal", schemas.Clip(secrets.MaskText(goal), maxContent)))
		}
	}
	ctx := x.store.Context()
	for key, records := range steps {
		err := x.store.WithTree(ctx, key, func(w *journal.TreeWriter) (err error) {
			fetcher := journal.NewFetcher(w)
			for i := 0; i < len(records) && err == nil; i++ {
				content[records[i]], err = records[i].payloads(ctx, fetcher)
			}
			return err
		})
		if err != nil {
			x.store.Logger.Warn("Spans go without their payloads.", "tree", key.Tree, "error", err)
		}
	}
	return content
}

func (r *record) payloads(ctx context.Context, fetcher *journal.Fetcher) (found []attribute.KeyValue, err error) {
	add := func(key string, p *schemas.Payload) {
		var data []byte
		if err == nil && p != nil {
			data, err = fetcher.Fetch(ctx, *p)
		}
		if len(data) > 0 {
			found = append(found, attribute.String(key, schemas.Clip(string(display.JSON(data)), maxContent)))
		}
	}
	argsKey, resultKey := "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
	if r.call.Kind == schemas.KindModel { // these are whatever the agent passed, so not in the form of gen_ai.input.messages
		argsKey, resultKey = "reins.model.request", "reins.model.response"
	}
	if add(argsKey, r.args); r.result != nil {
		add(resultKey, &r.result.Result)
	}
	return found, err
}
