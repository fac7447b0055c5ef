package loops

import (
	"bytes"

	"github.com/reins/reins/schemas"
)

// errorReach is how many bytes at each end of a result are read for signs of an error.
const errorReach = 200

// shapeOfShort names the shape of a short result, from which echoes have been cut.
func shapeOfShort(text []byte, echoed bool) schemas.ResultShape {
	text = bytes.ToLower(text)
	denies, affirms, blank := bytes.Contains(text, []byte("[]")), false, true
	for s := (scanner{text: text}); s.next(); {
		switch string(s.token) {
		case "null":
			continue
		case "no", "nothing":
			denies = denies || len(s.previous) > 0 || len(text)-s.end > 1 // a bare "no" is an answer
		case "found":
			denies = denies || string(s.previous) == "not"
		case "ok", "success", "successfully", "done", "true":
			affirms = true
		}
		blank = false
	}
	switch {
	case denies && affirms:
		return ""
	case denies, blank && echoed:
		return schemas.ShapeNone
	case affirms:
		return schemas.ShapeOK
	case blank:
		return schemas.ShapeBlank
	case echoed:
		return schemas.ShapeEcho
	}
	return ""
}

// readsAsError reports whether a result opens or ends as an error message does.
// Shells, test runners and many tool servers report a failure as ordinary text.
// It puts what it reads in lower case.
func readsAsError(text []byte) bool {
	if len(text) <= 2*errorReach {
		return namesError(text)
	}
	return namesError(text[:errorReach]) || namesError(text[len(text)-errorReach:])
}

func namesError(text []byte) bool {
	for i, c := range text {
		text[i] = lowerCase[c]
	}
	for s := (scanner{text: text}); s.next(); {
		if isErrorWord(s.token) && !isCancelled(s) {
			return true
		}
	}
	return false
}

// lowerCase folds ASCII, which is all that the words below are made of.
var lowerCase = func() (table [256]byte) {
	for c := range table {
		if table[c] = byte(c); c >= 'A' && c <= 'Z' {
			table[c] |= 0x20
		}
	}
	return table
}()

func isErrorWord(word []byte) bool {
	switch string(word) {
	case "failed", "failure", "fail", "fatal", "invalid", "cannot", "denied", "unable":
		return true
	}
	return bytes.HasSuffix(word, []byte("error")) || bytes.HasSuffix(word, []byte("exception"))
}

// isCancelled is true of the error word in "0 failed", "error: null" and "error: []".
func isCancelled(s scanner) bool {
	if string(s.gap) == " " && isNil(s.previous) {
		return true
	}
	if s.next() && isAssignment(s.gap) && isNil(s.token) {
		return true
	}
	value, assigned := bytes.CutPrefix(s.gap, []byte(":"))
	return assigned && bytes.ContainsAny(value[:min(len(value), maxGap)], ",]}")
}

func isNil(word []byte) bool {
	switch string(word) {
	case "0", "no", "null", "none", "nil", "false", "without":
		return true
	}
	return false
}
