package main

import (
	"io"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/reins/reins/schemas"
)

// logFlags say what is logged, and how.
type logFlags struct {
	level  slog.Level
	format string
}

func (f *logFlags) add(flags *pflag.FlagSet) {
	flags.Func("log-level", "log from this `LEVEL` up: debug, info, warn or error (default info)", func(text string) error {
		name, err := schemas.ParseCode("level", text, []string{"debug", "info", "warn", "error"})
		if err != nil {
			return err
		}
		return f.level.UnmarshalText([]byte(name))
	})
	flags.Func("log-format", "log in this `FORMAT`: text or json (default text)", func(text string) (err error) {
		f.format, err = schemas.ParseCode("format", text, []string{"text", "json"})
		return err
	})
}

func (f *logFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.level}
	if f.format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
