//go:build linux

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheTableHoldsReinsToTheBestPeerOfEachRow(t *testing.T) {
	var out strings.Builder
	printTable(&out, []column{
		{"reins", false, map[row][]float64{alone: {1500, 1700, 1600}, cancel: {5}}},
		{"bare", false, map[row][]float64{alone: {2000}}},
		{"a", true, map[row][]float64{alone: {1000}, cancel: {100}}},
		{"b", true, map[row][]float64{alone: {500}, cancel: {40}}},
	})
	assert.Equal(t, `| Work | reins | bare | a | b | reins / best peer | reins / bare |
| --- | --- | --- | --- | --- | --- | --- |
| 1 run, steps/s | 1600 (1500 to 1700) | 2000 | 1000 | 500 | 1.60 x a: meets at least 1.5 | 0.80 x bare: MISSES at least 0.85 |
| Cancel reaches 100 children, ms | 5.0 |  | 100 | 40.0 | 0.12 x b: MISSES at most 0.1 |  |
`, out.String())
}
