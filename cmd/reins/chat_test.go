package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/tidwall/gjson"
)

// chatMain is an agent that knows nothing of Reins. It prints each tool that it runs.
func chatMain() {
	messages := fmt.Sprintf(`{"role":"user","content":%q}`, strings.Join(os.Args[1:], " "))
	for {
		resp, err := http.Post(os.Getenv("OPENAI_BASE_URL")+"/chat/completions", "application/json",
			strings.NewReader(`{"model":"gpt-4o","tools":[{}],"messages":[`+messages+`]}`))
		if err != nil {
			os.Exit(8)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		message := gjson.GetBytes(body, "choices.0.message")
		if !message.Exists() {
			fmt.Println("error:", gjson.GetBytes(body, "error.code").Str)
			os.Exit(7)
		}
		call := message.Get("tool_calls.0")
		if !call.Exists() {
			fmt.Println("answer:", message.Get("content").Str)
			return
		}
		fmt.Println("ran", call.Get("function.name").Str)
		messages += fmt.Sprintf(`,%s,{"role":"tool","tool_call_id":%s,"content":"\u001b[2Jnothing"}`, message.Raw, call.Get("id").Raw)
	}
}
