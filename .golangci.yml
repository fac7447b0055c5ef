version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (net.Listener).Close
        - (*os.File).Close
        - (net.Listener).Close
        - (net.Conn).Close
    gocritic:
      disabled-checks:
        - appendAssign
        - ifElseChain
    misspell:
      ignore-rules:
        - cancelled
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
