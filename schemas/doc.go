// Package schemas defines everything that Reins stores: events, the commits
// that carry them, reason codes and policies. It does no I/O and reads no clock.
//
// The JSON Schemas in the folder json are generated from these types.
package schemas

//go:generate go test -run TestSchemaFilesAreCurrent -update
