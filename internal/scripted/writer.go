package scripted

import (
	"encoding/json"
	"fmt"
	"net/http"
)

type object = map[string]any

type writer struct {
	http.ResponseWriter
	req    Request
	answer Answer
	events int
}

func (w *writer) id(prefix string, i int) string {
	return fmt.Sprintf("%s_%d_%d", prefix, w.req.Number, i)
}

func (w *writer) whole(body object) { _ = json.NewEncoder(w).Encode(body) }

// event sends one event of a stream. A name is also its type.
func (w *writer) event(name string, data object) {
	if name != "" {
		data["type"] = name
		fmt.Fprintf(w, "event: %s\n", name)
	}
	if w.req.API == "responses" {
		data["sequence_number"] = w.events
	}
	w.events++
	text, _ := json.Marshal(data) // it holds only plain values
	if w.req.API == "gemini" {
		fmt.Fprintf(w, "data: %s\r\n\r\n", text)
	} else {
		fmt.Fprintf(w, "data: %s\n\n", text)
	}
	w.ResponseWriter.(http.Flusher).Flush()
}

func (w *writer) midway() {
	if w.answer.Midway != nil && !w.answer.Midway() {
		panic(http.ErrAbortHandler)
	}
}

func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
