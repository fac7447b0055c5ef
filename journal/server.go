package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/natscontext"
)

const contextPrefix = "context:"

// oldestServer has atomic batches, and the fixes to changes of a cluster's members.
var oldestServer = []int{2, 12, 3}

// maxMessage is the most that a commit may take of the server's default max_payload.
const maxMessage = 1<<20 - 4<<10

// InboxPrefix returns where a tenant's confined workers get their replies.
func InboxPrefix(tenant string) string { return "reins_inbox." + Token(tenant) }

func dial(target string, options []nats.Option) (*nats.Conn, error) {
	if name, ok := strings.CutPrefix(target, contextPrefix); ok {
		nc, _, err := natscontext.Connect(name, options...)
		return nc, err
	}
	nc, err := nats.Connect(target, options...)
	if errors.As(err, new(*url.Error)) {
		err = errors.New("the URL does not parse") // its own text would show the password
	}
	return nc, err
}

func connectServer(target string, o Options, common []nats.Option) (*nats.Conn, error) {
	common = append(common, nats.ReconnectWait(100*time.Millisecond))
	if o.Confined != "" {
		common = append(common, nats.CustomInboxPrefix(InboxPrefix(o.Confined)))
	}
	nc, err := dial(target, append(common, o.NATS...))
	if err != nil {
		return nil, err
	}
	if err := checkServer(nc.ConnectedServerVersion(), nc.MaxPayload()); err != nil {
		nc.Close()
		return nil, err
	}
	return nc, nil
}

func checkServer(version string, maxPayload int64) error {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil || slices.Compare(v, oldestServer) < 0 {
		return fmt.Errorf("nats-server %s is too old: Reins needs %d.%d.%d or later", version, oldestServer[0], oldestServer[1], oldestServer[2])
	}
	if maxPayload < 1<<20 {
		return fmt.Errorf("the server's max_payload is %d bytes: Reins needs the default of 1 MB, or more", maxPayload)
	}
	return nil
}

func (s *Store) streamConfig() jetstream.StreamConfig {
	compression := jetstream.S2Compression // of full blocks
	if s.Replicas > 1 {
		// After a crash a replica cuts its store back to its last snapshot, and
		// nats-server 2.15.3 can destroy a compressed block in doing so.
		compression = jetstream.NoCompression
	}
	return jetstream.StreamConfig{
		Name: Stream, Description: "The Reins journal.",
		Subjects: []string{AllTrees, AllLedgers, allQuotas, ControlsSubject},
		Storage:  jetstream.FileStorage, Replicas: s.Replicas,
		Discard:      jetstream.DiscardNew, // at a limit, refuse; never drop history
		Compression:  compression,
		MaxConsumers: 100_000,
		AllowDirect:  true, AllowAtomicPublish: true,
		RePublish: &jetstream.RePublish{Source: "reins.>", Destination: liveSubject("reins.>")},
	}
}

// EnsureStream returns the stream that config names, and creates it if need be.
func (s *Store) EnsureStream(ctx context.Context, config jetstream.StreamConfig) (stream jetstream.Stream, err error) {
	// Reins sends no message ids, and a server that starts reads every message in this window. It is the least allowed.
	config.Duplicates = 100 * time.Millisecond
	err = s.Retry(ctx, func(ctx context.Context) (err error) {
		stream, err = s.JS.Stream(ctx, config.Name)
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		if s.MustExist && config.Name == Stream {
			return ErrNoJournal
		}
		stream, err = s.JS.CreateStream(ctx, config)
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another process was first
			stream, err = s.JS.Stream(ctx, config.Name)
		}
		return err
	})
	return stream, err
}

func (s *Store) prepareStream(ctx context.Context) error {
	if !s.Embedded() && s.Replicas == 1 {
		if _, err := s.JS.AccountInfo(ctx); errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
			return errors.New("the server does not have JetStream enabled")
		}
	}
	stream, err := s.EnsureStream(ctx, s.streamConfig())
	if err != nil {
		return err
	}
	c := stream.CachedInfo().Config
	s.Replicas = c.Replicas
	s.horizon.start(stream.CachedInfo().State.LastSeq)
	if c.Storage != jetstream.FileStorage || c.Retention != jetstream.LimitsPolicy || c.Discard != jetstream.DiscardNew ||
		c.MaxAge != 0 || c.MaxMsgsPerSubject > 0 || c.PersistMode == jetstream.AsyncPersistMode || c.RePublish == nil ||
		(c.Replicas > 1 && c.Compression != jetstream.NoCompression) {
		return fmt.Errorf("the stream %s is set up so that it can lose history: it needs file storage, limits retention, "+
			"discard new, its republish rule, no limit on age or on messages per subject, and on a cluster no compression", Stream)
	}
	if s.Embedded() {
		return nil
	}
	return s.checkFsync(ctx, c)
}

// fsyncKey is where the stream's metadata keeps what the last check found.
const fsyncKey, fsyncAlways = "reins.fsync", "always"

// checkFsync warns unless the servers are known to fsync each write. Only the
// system account can see that, so what it finds is kept for everyone else.
func (s *Store) checkFsync(ctx context.Context, c jetstream.StreamConfig) error {
	found := c.Metadata[fsyncKey]
	if s.System != "" {
		lazy, all, err := lazyServers(s.System, s.NATS)
		switch {
		case err != nil:
			return fmt.Errorf("ask the system account whether the servers fsync: %w", err)
		case len(lazy) > 0:
			found = strings.Join(lazy, ", ")
		case all:
			found = fsyncAlways
		default:
			s.Logger.Warn("Some NATS servers did not say whether they fsync each write. Check again when all are up.")
		}
	}
	const risk = "a power cut can lose acknowledged steps and an effect can be repeated"
	switch found {
	case fsyncAlways:
	case "":
		s.Logger.Warn("It is not known whether the NATS servers fsync each write. Without sync_interval: always, " +
			risk + ". Run reins verify --system URL once to check.")
	default:
		s.Logger.Warn("These NATS servers do not fsync each write, so "+risk+". Set sync_interval: always.", "servers", found)
	}
	if found == c.Metadata[fsyncKey] {
		return nil
	}
	c.Metadata = maps.Clone(c.Metadata)
	if c.Metadata == nil {
		c.Metadata = map[string]string{}
	}
	c.Metadata[fsyncKey] = found
	return s.Retry(ctx, func(ctx context.Context) error {
		_, err := s.JS.UpdateStream(ctx, c)
		return err
	})
}

// lazyServers returns the names of the servers that run JetStream without
// sync_interval: always, and whether all that run it have answered.
func lazyServers(system string, options []nats.Option) (lazy []string, all bool, err error) {
	if strings.HasPrefix(system, contextPrefix) {
		options = nil // the journal's credentials would replace the context's own
	}
	nc, err := dial(system, options)
	if err != nil {
		return nil, false, err
	}
	defer nc.Close()
	inbox, err := nc.SubscribeSync(nc.NewInbox())
	if err == nil {
		err = nc.PublishRequest("$SYS.REQ.SERVER.PING.VARZ", inbox.Subject, nil)
	}
	for answers, expected := 0, 1; err == nil && !all; all = answers >= expected {
		msg, waitErr := inbox.NextMsg(systemTimeout)
		if waitErr != nil && answers == 0 {
			return nil, false, errors.New("no server answered, so this is not the system account")
		} else if waitErr != nil {
			break
		}
		var reply server.ServerAPIVarzResponse
		if err = json.Unmarshal(msg.Data, &reply); err != nil || reply.Data == nil || reply.Data.JetStream.Config == nil {
			continue
		}
		js := reply.Data.JetStream
		if answers++; js.Meta != nil {
			expected = max(expected, js.Meta.Size)
		}
		if !js.Config.SyncAlways {
			lazy = append(lazy, reply.Data.Name)
		}
	}
	slices.Sort(lazy)
	return lazy, all, err
}

const systemTimeout = 5 * time.Second
