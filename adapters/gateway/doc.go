// Package gateway puts an agent's model calls under a run's journal and guards,
// by standing between the agent and its provider.
//
// A Gateway is an HTTP handler, for agents in any language. It reads tool calls
// and their results from the traffic, and holds a call back until the guards, or
// a person, have allowed it. It does not run the tools, so it cannot promise
// that a crashed agent will not repeat one: that takes the step API.
//
// A Transport is the same for a Go agent inside reins.Run, whose model calls
// also replay when the run is resumed.
package gateway
