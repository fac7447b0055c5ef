package tokens_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reins/reins/internal/secrets"
	"github.com/reins/reins/internal/testnats"
	"github.com/reins/reins/internal/tokens"
	"github.com/reins/reins/journal"
)

func TestMain(m *testing.M) { os.Exit(testnats.Main(m)) }

func open(t *testing.T, target string) (*tokens.Keeper, *journal.Store) {
	store, err := journal.Open(t.Context(), target, journal.Options{Timeout: testnats.Patience})
	require.NoError(t, err)
	t.Cleanup(store.Close)
	keeper, err := tokens.Open(t.Context(), store)
	require.NoError(t, err)
	return keeper, store
}

func TestEveryReplicaAcceptsATokenUntilItIsRevoked(t *testing.T) {
	testnats.OnOneAndThree(t, func(t *testing.T, target string) {
		ctx := t.Context()
		one, store := open(t, target)
		other, _ := open(t, target)

		secret, err := one.Add(ctx, "Ana Lúcia", true)
		require.NoError(t, err)
		token, err := other.Check(ctx, secret)
		require.NoError(t, err)
		assert.Equal(t, "Ana Lúcia", token.Name)
		assert.True(t, token.ReadOnly)
		assert.Equal(t, secrets.Mask, secrets.MaskText(secret))
		var stored string
		require.NoError(t, store.Read(ctx, tokens.Stream, ">", 0, func(m journal.Message) bool {
			stored += string(m.Data)
			return true
		}))
		assert.Contains(t, stored, "Ana")
		assert.NotContains(t, stored, secret[len(secret)-20:])
		_, err = other.Add(ctx, "ana lúcia", false)
		require.ErrorContains(t, err, "already")

		require.NoError(t, one.Revoke(ctx, "Ana Lúcia"))
		require.ErrorContains(t, one.Revoke(ctx, "Ana Lúcia"), "no token")
		all, err := other.List(ctx)
		require.NoError(t, err)
		assert.Empty(t, all)
		_, err = one.Add(ctx, "Ana Lúcia", false)
		require.NoError(t, err)
		for _, wrong := range []string{secret, "", "reins_op_", one.AddLocal("local")} {
			_, err = other.Check(ctx, wrong)
			require.ErrorIs(t, err, tokens.ErrUnknown)
		}
	})
}

func TestANameMustReadAsWhatItIs(t *testing.T) {
	t.Parallel()
	keeper, _ := open(t, t.TempDir())
	for _, name := range []string{"", "ana ", "an\u200ba", "ana\nbob"} {
		_, err := keeper.Add(t.Context(), name, false)
		assert.Error(t, err, "%q", name)
	}
}
