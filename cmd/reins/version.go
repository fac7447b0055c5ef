package main

import (
	"runtime"
	"runtime/debug"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/spf13/cobra"

	"github.com/reins/reins/schemas"
)

// version is set by the linker in a release. Otherwise it comes from the module's build information.
var version string

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := struct {
				Version string `json:"version"`
				Format  int    `json:"format"`
				NATS    string `json:"nats_server"`
				Go      string `json:"go"`
			}{version, schemas.FormatVersion, server.VERSION, runtime.Version()}
			if info, ok := debug.ReadBuildInfo(); ok && v.Version == "" {
				v.Version = info.Main.Version
			}
			return printAnswer(a, v, "reins %s (journal format %d, nats-server %s, %s)", v.Version, v.Format, v.NATS, v.Go)
		},
	}
}
