//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// sourceDir is this package's folder. The command builds from the tree that it was built from.
func sourceDir() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(file)
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = sourceDir(), os.Stderr
	out, err := cmd.Output()
	return string(bytes.TrimSpace(out)), err
}

// buildServer returns the path of stock nats-server, at the version in go.mod.
func buildServer(ctx context.Context) (string, error) {
	return goCommand(ctx, "tool", "-n", "nats-server")
}

// fence opens the one function by which a worker finds that it has lost a run.
const fence = "func (s *session) fenced(t *replay.Tree) bool {\n"

func fenceFile() string {
	return filepath.Join(sourceDir(), "..", "..", "internal", "engine", "session.go")
}

// withoutFence returns the source of fenceFile, changed so that no worker is ever fenced.
func withoutFence() ([]byte, error) {
	source, err := os.ReadFile(fenceFile())
	if err == nil && !bytes.Contains(source, []byte(fence)) {
		err = fmt.Errorf("%s no longer has %q", fenceFile(), fence)
	}
	return bytes.Replace(source, []byte(fence), []byte(fence+"return t.Run(s.key.Path) == nil\n"), 1), err
}

// buildUnfenced builds this program in dir with fencing taken out, and returns its path.
func buildUnfenced(ctx context.Context, dir string) (string, error) {
	patched, overlayFile, program := filepath.Join(dir, "unfenced.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "unfenced")
	source, sourceErr := withoutFence()
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {fenceFile(): patched}})
	if err = errors.Join(sourceErr, err, os.WriteFile(patched, source, 0o600), os.WriteFile(overlayFile, overlay, 0o600)); err != nil {
		return "", err
	}
	_, err = goCommand(ctx, "build", "-overlay", overlayFile, "-o", program, ".")
	return program, err
}
