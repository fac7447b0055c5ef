package schemas

// CallPrint is what the loop guards keep of a tool call. It is comparable.
type CallPrint struct {
	Hash     string    `json:"hash,omitzero" jsonschema:"Fingerprint of the tool's name and normalised arguments. Calls that share it are one call, as far as repetition goes."`
	Spelling string    `json:"as,omitzero" jsonschema:"Fingerprint of the spacing and letter case that normalising removed, if any."`
	Shape    CallShape `json:"shape,omitzero" jsonschema:"What the arguments look like: query or phrase."`
}

// CallShape says whether a call could be a search.
type CallShape string

// The shapes of a call. Most calls have none.
const (
	ShapeQuery  CallShape = "query"  // an argument is named as a query and holds plain text
	ShapePhrase CallShape = "phrase" // an argument holds a few plain words
)

// ResultPrint is what the loop guards keep of a tool's result. Two prints are
// equal when the results differ at most in times and a few ids.
type ResultPrint struct {
	Hash   string      `json:"hash,omitzero" jsonschema:"Fingerprint of the result without times, stray ids and echoes of the arguments."`
	Shape  ResultShape `json:"shape,omitzero" jsonschema:"What the result looks like: blank, echo, none, ok or error."`
	Sample string      `json:"sample,omitzero" jsonschema:"Fingerprints of some of its three-word sequences, three characters each. A short result has none."`
}

// ResultShape says what kind of answer a result appears to be.
type ResultShape string

// The shapes of a result. Most results have none.
const (
	ShapeBlank ResultShape = "blank" // no words at all
	ShapeEcho  ResultShape = "echo"  // an argument, and a few words around it
	ShapeNone  ResultShape = "none"  // an empty list, a short denial, or an argument and nothing else
	ShapeOK    ResultShape = "ok"    // a short acknowledgement
	ShapeError ResultShape = "error" // reads as an error, whether or not the tool returned one
)
