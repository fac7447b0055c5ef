// Package reins is a run journal for LLM agents. It makes an agent safe to
// leave running: bounded, able to survive a crash, and legible afterwards.
//
// An agent is an ordinary function, given to [Run]. It makes each model call
// through [Model] and each tool call through [Step]. A step's intent is on disk
// before it runs, and its result before it returns. Guards are asked before each
// step, and a run that they stop ends with an [Outcome]: a reason, a sentence
// and what was done.
//
// Calling Run again with the same id starts the function from the top. Recorded
// steps return what they returned before, without running, and the run carries
// on from there. So the function must make the same calls when it gets the same
// results: take times and random numbers through [Value], and start goroutines
// with [Parallel] or [Branch]. If it does not, the run is parked; nothing runs twice.
//
// [Value], [Sleep], [Listen], [Plan], [ReportProgress] and [CheckDone] are
// journaled too, but are not steps.
//
// Reins cannot undo an effect, or know whether one happened during a crash. It
// never guesses: see [Effect].
//
// A [Worker] takes up runs that are stored with [Submit], and an [Operator]
// approves, cancels and resumes them. [Replay] checks new code against old runs.
package reins
