// Package transcripts reads recorded agent logs into one neutral form.
//
// It recognises, by content, runs and message lists in the OpenAI and
// Anthropic shapes, Claude Code transcripts and Codex rollouts, gzipped or
// not. A run is delivered whole or not at all, and the same content always
// gives the same id. The package reports only what a log says: it estimates
// no tokens and guesses no failure from the wording of a result.
package transcripts
