package schemas

// CallPrint is what the loop guards keep of a tool call. Two prints are equal
// when the calls are one call as far as repetition goes.
type CallPrint struct {
	Hash string `json:"hash,omitzero" jsonschema:"Fingerprint of the tool's name and its normalised arguments."`
}

// ResultPrint is what the loop guards keep of a tool's result. Two prints are
// equal when the results say the same.
type ResultPrint struct {
	Hash string `json:"hash,omitzero" jsonschema:"Fingerprint of the result."`
}
