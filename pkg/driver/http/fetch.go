package http

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/stork-lite/stork-lite/pkg/driver/poll"
)

// follower knows the last good document, and so need not read it again. A rejected one leaves no
// trace here: its ETag would have the server confirm a view that it no longer holds.
type follower struct {
	view   *poll.View
	etag   string
	digest [sha256.Size]byte
}

func (f *follower) fetch(ctx context.Context, client *poll.Client) (*poll.View, error) {
	err := client.Get(ctx, poll.Request{ETag: f.etag}, f.read)
	if err != nil && !errors.Is(err, poll.ErrNotModified) {
		return nil, err
	}
	return f.view, nil
}

func (f *follower) read(reply poll.Reply) error {
	content, err := io.ReadAll(reply)
	if err != nil {
		return err
	}
	if digest := sha256.Sum256(content); digest != f.digest {
		document, err := Parse(content)
		if err != nil {
			return err
		}
		f.view, f.digest = &document.View, digest
	}
	f.etag = reply.ETag
	return nil
}
