// Package replay folds events into state. The fold reads no clock and does no
// I/O, so it gives the same state on every machine, for a worker, the guard
// consumer and a debugger alike.
//
// A Tree is a root run with its descendants. A Ledger is a tenant's spend by
// day, Controls are the operators' switches, and a Quota is a limit kept at a
// tool. A Log checks the chain of commits and feeds one of them.
//
// A Recording keeps a tree's events, to fold them again: up to a step, under
// another policy, or into a fork.
//
// Nothing here is safe for concurrent use.
package replay
