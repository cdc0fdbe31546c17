package kafka

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
)

// controllerPause separates the attempts at a call while there is no controller.
const controllerPause = 50 * time.Millisecond

// insist repeats a call to the controller until it has an answer or ctx ends. Every such call is
// safe to repeat, and a client that repeated it itself could not be told from another.
func insist(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if !errors.Is(err, replog.ErrUnavailable) || !pause(ctx, controllerPause) {
			return coded(coded(err, replog.ErrUnavailable, requestTimedOut), replog.ErrClosed, requestTimedOut)
		}
	}
}

// refresh gives the call metadata that has every change made so far.
func (c *call) refresh(ctx context.Context) error {
	return insist(ctx, func() error {
		image, err := c.broker.FreshMetadata(ctx)
		if err == nil {
			c.image = image
		}
		return err
	})
}

// freshTopic is changeableTopic, going by the controller's metadata.
func (c *call) freshTopic(ctx context.Context, op replog.Operation, name string) target {
	if err := c.mayUseTopic(op, name); err != nil {
		return target{err: err}
	}
	if err := c.refresh(ctx); err != nil {
		return target{err: err}
	}
	return c.changeableTopic(op, name)
}

func (c *call) changeTopic(ctx context.Context, change controller.TopicChange) error {
	change.Request = rand.Uint64()
	return insist(ctx, func() error { return c.broker.ChangeTopic(ctx, change) })
}

// operate leaves the call with metadata that shows the result.
func (c *call) operate(ctx context.Context, op controller.Operation) error {
	op.Request = rand.Uint64()
	err := insist(ctx, func() error {
		_, err := c.broker.Operate(ctx, op)
		return err
	})
	c.image, _ = c.broker.Metadata()
	return err
}
