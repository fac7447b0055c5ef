// Package alerts tells people what needs them: it raises alerts from the
// journal, keeps them in a stream of their own, and hands them to subscribers.
//
// The stream also holds what raising depends on: how far each partition of the
// journal has been looked at, the storms in progress and the agents' baselines.
// Alerts and that state change in one atomic batch, guarded by compare-and-set.
// So any process may raise alerts, and may be killed, and none is lost or
// raised twice. Delivery to a subscriber is at least once.
package alerts
