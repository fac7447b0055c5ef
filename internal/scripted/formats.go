package scripted

import (
	"encoding/json"
	"fmt"
	"maps"
)

func with(base, more object) object {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

func (w *writer) chat() {
	a := w.answer
	head := object{"id": w.id("chatcmpl", 0), "object": "chat.completion", "created": 1, "model": w.req.Model}
	usage := object{
		"prompt_tokens": a.Input + a.CacheWrite, "completion_tokens": a.Output, "total_tokens": a.Input + a.CacheWrite + a.Output,
		"prompt_tokens_details": object{"cache_write_tokens": a.CacheWrite},
	}
	message, finish := object{"role": "assistant", "content": a.Text}, "stop"
	var calls []object
	for i, call := range a.Calls {
		calls = append(calls, object{"id": w.id("call", i), "type": "function", "function": object{"name": call.Name, "arguments": call.Args}})
		message["tool_calls"], finish = calls, "tool_calls"
	}
	if !w.req.Stream {
		w.whole(with(head, object{"choices": []object{{"index": 0, "message": message, "finish_reason": finish}}, "usage": usage}))
		return
	}
	head["object"] = "chat.completion.chunk"
	delta := func(d object) { w.event("", with(head, object{"choices": []object{{"index": 0, "delta": d}}})) }
	delta(object{"role": "assistant"})
	for _, piece := range halves(a.Text) {
		delta(object{"content": piece})
	}
	w.midway()
	for i, call := range a.Calls {
		delta(object{"tool_calls": []object{with(calls[i], object{"index": i, "function": object{"name": call.Name, "arguments": ""}})}})
		for _, piece := range halves(call.Args) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	w.event("", with(head, object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": finish}}}))
	if w.req.Body.Get("stream_options.include_usage").Bool() {
		w.event("", with(head, object{"choices": []object{}, "usage": usage}))
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func (w *writer) responses() {
	a := w.answer
	items := []object{}
	if a.Thinking != "" {
		items = append(items, object{"type": "reasoning", "id": w.id("rs", 0), "summary": []object{}, "encrypted_content": w.id(a.Thinking, 0)})
	}
	part := object{"type": "output_text", "text": a.Text, "annotations": []object{}}
	if a.Text != "" {
		items = append(items, object{"type": "message", "id": w.id("msg", 0), "role": "assistant", "status": "completed", "content": []object{part}})
	}
	for i, call := range a.Calls {
		items = append(items, object{"type": "function_call", "id": w.id("fc", i), "call_id": w.id("call", i), "name": call.Name, "arguments": call.Args, "status": "completed"})
	}
	head := object{"id": w.id("resp", 0), "object": "response", "created_at": 1, "model": w.req.Model, "status": "in_progress", "output": []object{}}
	final := with(head, object{"status": "completed", "output": items, "usage": object{
		"input_tokens": a.Input + a.CacheWrite, "output_tokens": a.Output, "total_tokens": a.Input + a.CacheWrite + a.Output,
		"input_tokens_details": object{"cached_tokens": 0, "cache_write_tokens": a.CacheWrite}, "output_tokens_details": object{"reasoning_tokens": 0},
	}})
	if !w.req.Stream {
		w.whole(final)
		return
	}
	w.event("response.created", object{"response": head})
	for i, item := range items {
		at := object{"output_index": i, "item_id": item["id"]}
		added := func(blank object) {
			w.event("response.output_item.added", object{"output_index": i, "item": with(item, blank)})
		}
		switch item["type"] {
		case "message":
			added(object{"content": []object{}, "status": "in_progress"})
			at["content_index"] = 0
			w.event("response.content_part.added", with(at, object{"part": with(part, object{"text": ""})}))
			for _, piece := range halves(a.Text) {
				w.event("response.output_text.delta", with(at, object{"delta": piece, "logprobs": []object{}}))
			}
			w.midway()
			w.event("response.output_text.done", with(at, object{"text": a.Text, "logprobs": []object{}}))
			w.event("response.content_part.done", with(at, object{"part": part}))
		case "function_call":
			added(object{"arguments": "", "status": "in_progress"})
			for _, piece := range halves(item["arguments"].(string)) {
				w.event("response.function_call_arguments.delta", with(at, object{"delta": piece}))
			}
			w.event("response.function_call_arguments.done", with(at, object{"arguments": item["arguments"]}))
		default:
			added(nil)
		}
		w.event("response.output_item.done", object{"output_index": i, "item": item})
	}
	w.event("response.completed", object{"response": final})
}

func (w *writer) anthropic() {
	a := w.answer
	blocks, stop := []object{}, "end_turn"
	if a.Thinking != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": a.Thinking, "signature": w.id("sig", 0)})
	}
	if a.Text != "" {
		blocks = append(blocks, object{"type": "text", "text": a.Text})
	}
	for i, call := range a.Calls {
		blocks, stop = append(blocks, object{"type": "tool_use", "id": w.id("toolu", i), "name": call.Name, "input": json.RawMessage(call.Args)}), "tool_use"
	}
	usage := object{"input_tokens": a.Input, "cache_creation_input_tokens": a.CacheWrite, "cache_read_input_tokens": 0, "output_tokens": a.Output}
	message := object{"id": w.id("msg", 0), "type": "message", "role": "assistant", "model": w.req.Model, "content": blocks, "stop_reason": stop, "usage": usage}
	if !w.req.Stream {
		w.whole(message)
		return
	}
	w.event("message_start", object{"message": with(message, object{"content": []object{}, "stop_reason": nil, "usage": with(usage, object{"output_tokens": 1})})})
	for i, block := range blocks {
		stream := func(blank object, kind, field, text string) {
			w.event("content_block_start", object{"index": i, "content_block": with(block, blank)})
			for _, piece := range halves(text) {
				w.event("content_block_delta", object{"index": i, "delta": object{"type": kind, field: piece}})
			}
		}
		switch block["type"] {
		case "thinking":
			stream(object{"thinking": "", "signature": ""}, "thinking_delta", "thinking", a.Thinking)
			w.event("content_block_delta", object{"index": i, "delta": object{"type": "signature_delta", "signature": block["signature"]}})
		case "text":
			stream(object{"text": ""}, "text_delta", "text", a.Text)
			w.midway()
		default:
			stream(object{"input": object{}}, "input_json_delta", "partial_json", string(block["input"].(json.RawMessage)))
		}
		w.event("content_block_stop", object{"index": i})
	}
	w.event("message_delta", object{"delta": object{"stop_reason": stop, "stop_sequence": nil}, "usage": object{"output_tokens": a.Output}})
	w.event("message_stop", object{})
}

func (w *writer) gemini() {
	a := w.answer
	chunk := func(parts []object, more object) object {
		candidate := with(object{"content": object{"role": "model", "parts": parts}}, more)
		return object{"candidates": []object{candidate}, "modelVersion": w.req.Model, "responseId": w.id("gen", 0)}
	}
	parts := []object{}
	if a.Text != "" && w.req.Stream {
		for _, piece := range halves(a.Text) {
			w.event("", chunk([]object{{"text": piece}}, nil))
		}
		w.midway()
	} else if a.Text != "" {
		parts = append(parts, object{"text": a.Text})
	}
	for _, call := range a.Calls {
		parts = append(parts, object{"functionCall": object{"name": call.Name, "args": json.RawMessage(call.Args)}})
	}
	last := chunk(parts, object{"finishReason": "STOP"})
	last["usageMetadata"] = object{"promptTokenCount": a.Input + a.CacheWrite, "candidatesTokenCount": a.Output}
	if w.req.Stream {
		w.event("", last)
	} else {
		w.whole(last)
	}
}
