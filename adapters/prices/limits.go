package prices

import (
	"path"
	"regexp"
	"strings"

	"github.com/reins/reins/schemas"
)

// outputLimits are the providers' own limits on one answer, which the table
// lacks. Too low a figure holds too little for a request that sets no cap, and
// too high a one may give it a cap that the provider refuses. The first match
// counts, and zero means not known. Anthropic's requests always set a cap.
var outputLimits = []struct {
	pattern string
	tokens  schemas.Count
}{
	{`-(tts|transcribe|realtime|live)\b`, 0},
	{`^gemini.*-image\b`, 32_768},
	{`^gemini-(1\.5|2\.0)-`, 8192},
	{`^gemini-(2\.5|3|3\.\d|4)-`, 65_536},

	{`^gpt-3\.5|^gpt-4-(turbo|vision)|^gpt-4o-2024-05-13`, 4096},
	{`^gpt-4(-32k)?$`, 8192},
	{`^(chat)?gpt-4o|^gpt-4\.5|^gpt-audio|^gpt-5.*-chat\b`, 16_384},
	{`^gpt-4\.1|^o1-preview`, 32_768},
	{`^o1-mini`, 65_536},
	{`^o[134]\b|^codex-mini`, 100_000},
	{`^gpt-5-pro`, 272_000},
	{`^gpt-[56]\b`, 128_000},
}

// outputLimit returns the limit of the table's model id, when it is asked for by
// name. A chat variant shares its model's price, and not its limit.
func outputLimit(name, id string) schemas.Count {
	if strings.Contains(name, "-chat") {
		id = name
	}
	id = strings.TrimPrefix(path.Base(id), "ft:")
	for _, limit := range outputLimits {
		if regexp.MustCompile(limit.pattern).MatchString(id) {
			return limit.tokens
		}
	}
	return 0
}
