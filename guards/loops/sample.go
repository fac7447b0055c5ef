package loops

const (
	sampleSize  = 24 // phrases in a full sample
	phraseChars = 3  // characters that encode one, at six bits each

	alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
)

// sample keeps the greatest hash in each of a few bins. Texts that share most
// of their phrases therefore share most of their samples, wherever the phrases stand.
type sample [sampleSize]uint64

// add offers a phrase's hash. Its high bits rank it, its middle bits pick the bin and its low bits are stored.
func (s *sample) add(sum uint64) {
	bin := &s[(sum>>18&0xffff)*sampleSize>>16]
	*bin = max(*bin, sum)
}

func (s *sample) encode() string {
	out := make([]byte, 0, phraseChars*sampleSize)
	for _, sum := range s {
		if sum != 0 {
			out = append(out, alphabet[sum>>12&63], alphabet[sum>>6&63], alphabet[sum&63])
		}
	}
	return string(out)
}
