package providers

import (
	"fmt"
	"net/http"
)

// Problem is an error of Reins's own, for a client that expects a provider's.
type Problem struct {
	Code, Message string
	// Status is that of an error which may pass, so that the client tries again.
	// Zero means a stop: the client must not.
	Status int
}

func (p *Problem) Error() string { return p.Message }

// Response returns the problem as the provider would put it. No one status stops
// every client: Claude Code retries a 400, and Codex a 402.
func (p *Problem) Response(provider Provider) (status int, header http.Header, body []byte) {
	header = http.Header{"Content-Type": {"application/json"}, "Reins-Error": {p.Code}}
	if status = p.Status; status == 0 {
		if status = http.StatusBadRequest; provider == Anthropic {
			status = http.StatusPaymentRequired
		}
	}
	if status < http.StatusInternalServerError {
		header.Set("X-Should-Retry", "false")
	}
	return status, header, []byte(p.body(provider, status))
}

func (p *Problem) body(provider Provider, status int) string {
	message, passing := quote("Reins: "+p.Message), status >= http.StatusInternalServerError
	choose := func(stop, retry string) string {
		if passing {
			return retry
		}
		return stop
	}
	switch provider {
	case Anthropic:
		return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%s},"request_id":null}`, choose("billing_error", "api_error"), message)
	case Google:
		return fmt.Sprintf(`{"error":{"code":%d,"message":%s,"status":%q}}`, status, message, choose("FAILED_PRECONDITION", "UNAVAILABLE"))
	default:
		return fmt.Sprintf(`{"error":{"message":%s,"type":%q,"param":null,"code":%s}}`, message, choose("invalid_request_error", "server_error"), quote(p.Code))
	}
}

// Events returns the problem as the end of a stream.
func (p *Problem) Events(api API) []byte {
	_, _, body := p.Response(api.Provider())
	switch api {
	case Messages:
		return fmt.Appendf(nil, "event: error\ndata: %s\n\n", body)
	case Responses:
		fields := fmt.Sprintf(`"code":%s,"message":%s`, quote(p.Code), quote("Reins: "+p.Message))
		return fmt.Appendf(nil, "event: error\ndata: {\"type\":\"error\",\"sequence_number\":0,%s,\"param\":null,%s\n\n"+
			"event: response.failed\ndata: {\"type\":\"response.failed\",\"sequence_number\":0,"+
			"\"response\":{\"object\":\"response\",\"status\":\"failed\",\"output\":[],\"error\":{%[1]s}}}\n\n", fields, body[1:])
	case Gemini:
		return append(body, "\r\n\r\n"...) // Google's clients know an error by its lack of "data:"
	default:
		return fmt.Appendf(nil, "data: %s\n\n", body)
	}
}
