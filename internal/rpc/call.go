package rpc

import (
	"context"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/wire"
)

// Method ties a number on the wire to the types of its request and response.
type Method[Req, Resp any] uint16

// Pending is a call that has been started.
type Pending[Resp any] struct{ call call }

// Call is Start followed by Wait.
func Call[Req, Resp any](ctx context.Context, c *Client, m Method[Req, Resp], req *Req, payload ...[]byte) (*Resp, []byte, error) {
	p, err := Start(ctx, c, m, req, payload...)
	if err != nil {
		return nil, nil, err
	}
	return p.Wait(ctx)
}

// Start sends a request, and returns once req and payload are no longer needed. Starts that follow
// one another arrive in that order, unless the connection breaks between them. ctx has no hold on
// the call after Start has returned. A Pending that nobody waits for leaks nothing.
func Start[Req, Resp any](ctx context.Context, c *Client, m Method[Req, Resp], req *Req, payload ...[]byte) (*Pending[Resp], error) {
	cc, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	p := &Pending[Resp]{}
	if err := cc.register(ctx, &p.call); err != nil {
		return nil, err
	}
	f, err := encodeFrame(cc.stream, header{kind: requestFrame, method: uint16(m), id: p.call.id}, req, payload)
	if err != nil {
		cc.take(p.call.id)
		return nil, err
	}
	defer cc.stream.recycle(f)
	begun, err := cc.stream.writer.send(ctx, f)
	switch {
	case err == nil:
		return p, nil
	case begun:
		p.call.cancel()
	default:
		cc.take(p.call.id)
	}
	return nil, cc.sendError(ctx, begun, err)
}

// Notify is Start for a request that gets no reply, not even an error. It returns once the
// connection has taken the request, so a Close that follows does not drop it.
func Notify[Req, Resp any](ctx context.Context, c *Client, m Method[Req, Resp], req *Req, payload ...[]byte) error {
	cc, err := c.connect(ctx)
	if err != nil {
		return err
	}
	f, err := encodeFrame(cc.stream, header{kind: notifyFrame, method: uint16(m)}, req, payload)
	if err != nil {
		return err
	}
	defer cc.stream.recycle(f)
	if begun, err := cc.stream.writer.sendNow(ctx, f); err != nil {
		return cc.sendError(ctx, begun, err)
	}
	return nil
}

// Wait returns the response and its payload, which belongs to the caller. If ctx ends first, the
// handler's context is cancelled. A reply that has already arrived wins over an ended ctx.
func (p *Pending[Resp]) Wait(ctx context.Context) (*Resp, []byte, error) {
	c := &p.call
	if err := c.wait(ctx); err != nil {
		return nil, nil, err
	}
	codec := c.conn.stream.endpoint.codec
	control, payload := c.reply.split(c.body)
	if c.reply.kind == failureFrame {
		failure := new(errcode.Wire)
		if err := wire.Decode(codec, control, failure); err != nil {
			return nil, nil, outcomeUnknown(err)
		}
		return nil, nil, failure
	}
	resp := new(Resp)
	if err := wire.Decode(codec, control, resp); err != nil {
		return nil, nil, outcomeUnknown(err)
	}
	return resp, payload, nil
}

func (c *call) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
	}
	select {
	case <-c.done:
		return c.err
	default:
		c.cancel()
		return c.conn.sendError(ctx, true, ctx.Err())
	}
}
