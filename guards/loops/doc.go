// Package loops holds the repetition and progress guards.
//
// PrintCall and PrintResult reduce a tool call and its result to small prints,
// which are stored with the step. A History folds a run's prints, and never
// sees a payload. Repetition asks whether the run keeps making calls that it
// has made, to no purpose. Progress asks whether its latest calls brought
// anything that it had not seen.
//
// The package is pure: the same steps give the same verdicts on every machine.
// A History's size is bounded however long its run is. Both guards nudge
// before they halt, provided that each call is judged after the one before it
// was recorded. docs/detection.md gives the rules and their measured error rates.
package loops
