package clients

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"

	"github.com/reins/reins"
	"github.com/reins/reins/adapters/gateway"
	"github.com/reins/reins/internal/scripted"
	"github.com/reins/reins/reinstest"
)

const task = "Take a note."

// goAgent streams from an official SDK, which takes its base URL from the
// environment, and gives note each call's arguments.
type goAgent func(ctx context.Context, web *http.Client, note func(args string) (string, error)) (string, error)

var goAgents = map[string]goAgent{"go-openai-chat": openAIChat, "go-openai-responses": openAIResponses, "go-anthropic": anthropicMessages, "go-gemini": gemini}

func openAIChat(ctx context.Context, web *http.Client, note func(string) (string, error)) (string, error) {
	client := openai.NewClient(option.WithHTTPClient(web))
	params := openai.ChatCompletionNewParams{
		Model: "gpt-4o", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(task)},
		Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "note"})},
	}
	for {
		var whole openai.ChatCompletionAccumulator
		stream := client.Chat.Completions.NewStreaming(ctx, params)
		for stream.Next() {
			if !whole.AddChunk(stream.Current()) {
				return "", errors.New("a chunk does not fit the stream")
			}
		}
		if err := errors.Join(stream.Err(), stream.Close()); err != nil {
			return "", err
		}
		message := whole.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return message.Content, nil
		}
		result, err := note(message.ToolCalls[0].Function.Arguments)
		if err != nil {
			return "", err
		}
		params.Messages = append(params.Messages, message.ToParam(), openai.ToolMessage(result, message.ToolCalls[0].ID))
	}
}

func openAIResponses(ctx context.Context, web *http.Client, note func(string) (string, error)) (string, error) {
	client := openai.NewClient(option.WithHTTPClient(web))
	params := responses.ResponseNewParams{
		Model: "gpt-5", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(task)},
		Tools: []responses.ToolUnionParam{{OfFunction: &responses.FunctionToolParam{Name: "note"}}},
	}
	for {
		response, err := client.Responses.New(ctx, params)
		if err != nil {
			return "", err
		}
		call := response.Output[len(response.Output)-1]
		if call.Type != "function_call" {
			return response.OutputText(), nil
		}
		result, err := note(call.AsFunctionCall().Arguments)
		if err != nil {
			return "", err
		}
		params.PreviousResponseID = openai.String(response.ID)
		params.Input = responses.ResponseNewParamsInputUnion{}
		params.SetExtraFields(map[string]any{"input": []map[string]string{{"type": "function_call_output", "call_id": call.CallID, "output": result}}})
	}
}

func anthropicMessages(ctx context.Context, web *http.Client, note func(string) (string, error)) (string, error) {
	client := anthropic.NewClient(anthropicoption.WithHTTPClient(web))
	params := anthropic.MessageNewParams{
		Model: "claude-sonnet-4-6", MaxTokens: 1024, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(task))},
		Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: "note"}}},
	}
	for {
		var message anthropic.Message
		stream := client.Messages.NewStreaming(ctx, params)
		for stream.Next() {
			if err := message.Accumulate(stream.Current()); err != nil {
				return "", err
			}
		}
		if err := errors.Join(stream.Err(), stream.Close()); err != nil {
			return "", err
		}
		last := message.Content[len(message.Content)-1]
		if last.Type != "tool_use" {
			return last.Text, nil
		}
		result, err := note(string(last.Input))
		if err != nil {
			return "", err
		}
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(last.ID, result, false)))
	}
}

func gemini(ctx context.Context, web *http.Client, note func(string) (string, error)) (string, error) {
	client, err := genai.NewClient(ctx, &genai.ClientConfig{HTTPClient: web, Backend: genai.BackendGeminiAPI})
	if err != nil {
		return "", err
	}
	config := &genai.GenerateContentConfig{Tools: []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: "note"}}}}}
	chat, err := client.Chats.Create(ctx, "gemini-2.5-flash", config, nil)
	for next := genai.NewPartFromText(task); err == nil; {
		var text, result string
		var calls []*genai.FunctionCall
		for chunk, err := range chat.SendStream(ctx, next) {
			if err != nil {
				return "", err
			}
			if calls = append(calls, chunk.FunctionCalls()...); calls == nil {
				text += chunk.Text()
			}
		}
		if calls == nil {
			return text, nil
		}
		result, err = note(fmt.Sprint(calls[0].Args))
		next = genai.NewPartFromFunctionResponse("note", map[string]any{"output": result})
	}
	return "", err
}

// TestTransport runs each SDK inside reins.Run, which parks for two approvals and
// is resumed after each: with its tool as a plain function, and as a step.
func TestTransport(t *testing.T) {
	j, _ := reinstest.Open(t)
	for name, agent := range goAgents {
		for _, own := range [][]string{nil, {"note"}} {
			t.Run(fmt.Sprint(name, own), func(t *testing.T) {
				provider := &scripted.Provider{Script: func(r scripted.Request) scripted.Answer {
					if r.Number > 2 {
						return scripted.Answer{Text: finalAnswer}
					}
					return scripted.Answer{Text: "Noting.", Calls: []scripted.Call{{Name: "note", Args: fmt.Sprintf(`{"text":"%d"}`, r.Number)}}}
				}}
				upstream := httptest.NewServer(provider)
				defer upstream.Close()
				for variable, value := range providerEnv(upstream.URL) {
					t.Setenv(variable, value)
				}
				ran := 0
				note := func(context.Context, string) (string, error) {
					ran++
					return "nothing to add", nil
				}
				run := func(id string, effect reins.Effect) reins.Outcome[string] {
					policy := reins.Policy{Tools: map[string]reins.ToolPolicy{"note": {Effect: effect}}}
					out, err := reins.Run(t.Context(), j, id, policy, func(ctx context.Context) (string, error) {
						return agent(ctx, &http.Client{Transport: &gateway.Transport{OwnTools: own}}, func(args string) (string, error) {
							if own == nil {
								return note(ctx, args)
							}
							return reins.Step(ctx, "note", args, note)
						})
					})
					require.NoError(t, err)
					return out
				}
				id := fmt.Sprint(name, len(own))
				for approved := range 2 {
					out := run(id, reins.Irreversible)
					require.Equal(t, reins.NeedsApproval, out.Reason, out.Message)
					assert.Equal(t, approved, ran)
					open, err := j.As("ana").Approvals(t.Context(), id)
					require.NoError(t, err)
					require.NoError(t, j.As("ana").Approve(t.Context(), open[0].ID, ""))
				}
				out := run(id, reins.Irreversible)
				assert.Equal(t, finalAnswer, out.Value, out.Message)
				assert.Equal(t, 2, ran)
				assert.EqualValues(t, 5, out.Steps)
				assert.Len(t, provider.Requests(), 3, "recorded answers are replayed")

				provider.Script = model(true)
				assert.Equal(t, reins.RepetitionDetected, run(id+"-loop", reins.Read).Reason)
			})
		}
	}
}
