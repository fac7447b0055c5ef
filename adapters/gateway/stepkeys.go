package gateway

import (
	"strconv"
	"strings"

	"github.com/reins/reins/schemas"
)

// All that the gateway knows of a run is in the run's log, so that any replica
// can serve its next request. The keys of its steps say how they belong together:
//
//	FINGERPRINT.NONCE.ROUND     a model call: one round of the turn that answers a request
//	MODEL-KEY/N/ID              the Nth tool call of that answer, and the id that its result will have
//	WHAT:KEY                    a value about another step, such as an amendment

func roundKey(turn string, round int) string { return turn + "." + strconv.Itoa(round) }

func turnOf(modelKey string) string { return modelKey[:max(strings.LastIndexByte(modelKey, '.'), 0)] }

func toolKey(modelKey string, n int, id string) string {
	return modelKey + "/" + strconv.Itoa(n) + "/" + shortID(id)
}

func splitToolKey(key string) (modelKey string, n int, id string) {
	modelKey, rest, _ := strings.Cut(key, "/")
	number, id, _ := strings.Cut(rest, "/")
	n, _ = strconv.Atoi(number) // a key that is not the gateway's meets no result
	return modelKey, n, id
}

// shortID bounds an id that a model or a client chose.
func shortID(id string) string {
	if len(id) > 64 || schemas.Clip(id, 64) != id {
		return schemas.Digest([]byte(id))
	}
	return id
}
