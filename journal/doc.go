// Package journal keeps logs on NATS JetStream. A log is one literal subject:
// a run tree, a tenant's ledger, the operators' controls or a tool's limit.
//
// A Writer appends to a log by compare-and-set, so every decision has seen all
// that came before it, and returns once the server has acknowledged the commit.
// On the embedded server, and on any server with sync_interval set to always,
// that means it is on disk.
//
// No read proves that it is fresh; only a successful append does.
package journal
