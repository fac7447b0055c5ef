package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Stream is the name of the stream that holds every log.
const Stream = "REINS"

// Partitions is the number of shares into which trees are divided.
const Partitions = 16

const treePrefix = "reins.tree."

// Subjects of the stream.
const (
	AllTrees        = treePrefix + ">"
	AllLedgers      = "reins.ledger.>"
	allQuotas       = "reins.quota.>"
	ControlsSubject = "reins.control"
)

// liveSubject is where the server repeats each message of a log once it is stored.
func liveSubject(subject string) string { return "reins_live" + strings.TrimPrefix(subject, "reins") }

const maxPlainToken = 64

// Token turns any text into one short token of a subject. Plain ids stand as
// they are; others become a tilde and 160 bits of their SHA-256.
func Token(text string) string {
	odd := func(c rune) bool {
		return c != '-' && c != '_' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
	}
	if text != "" && len(text) <= maxPlainToken && !strings.ContainsFunc(text, odd) {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return "~" + hex.EncodeToString(sum[:20])
}

// TreeKey locates a tree's log. Both fields are subject tokens.
type TreeKey struct{ Tenant, Tree string }

// KeyOf returns the key of a tenant's root run.
func KeyOf(tenant, id string) TreeKey { return TreeKey{Token(tenant), Token(id)} }

// ParseTreeSubject is the inverse of Subject.
func ParseTreeSubject(subject string) (TreeKey, bool) {
	rest, isTree := strings.CutPrefix(subject, treePrefix)
	_, rest, _ = strings.Cut(rest, ".")
	tenant, tree, whole := strings.Cut(rest, ".")
	if !isTree || !whole || strings.Contains(tree, ".") {
		return TreeKey{}, false
	}
	return TreeKey{tenant, tree}, true
}

// Partition returns the tree's share. It does not depend on the tenant, so a
// run can be found by its id alone.
func (k TreeKey) Partition() int { return int(xxhash.Sum64String(k.Tree) % Partitions) }

// Suffix returns partition, tenant and tree as the end of a subject.
func (k TreeKey) Suffix() string { return strconv.Itoa(k.Partition()) + "." + k.Tenant + "." + k.Tree }

// Subject returns the subject of the tree's log.
func (k TreeKey) Subject() string { return treePrefix + k.Suffix() }

func (k TreeKey) knockSubject() string { return "reins.knock." + k.Tenant + "." + k.Tree }

// TreeFilters returns filters that match the trees of some partitions.
func TreeFilters(partitions []int) (filters []string) {
	if len(partitions) == Partitions {
		return []string{AllTrees}
	}
	for _, p := range partitions {
		filters = append(filters, treePrefix+strconv.Itoa(p)+".>")
	}
	return filters
}

// LedgerSubject returns the subject of the ledger of a tenant, given as a token.
func LedgerSubject(tenantToken string) string { return "reins.ledger." + tenantToken }
