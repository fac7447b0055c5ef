// Package clients holds the tests of Reins against real clients, with a scripted
// provider on loopback. It is a module of its own, so that the providers' SDKs
// stay out of the library's go.mod.
//
// go test runs the Go SDKs. run.sh installs the other clients and runs all of them.
package clients
