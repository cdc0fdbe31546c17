package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/controller"
)

const (
	// encodedEntryBytes is a guess at the size of an entry's numbers on the wire.
	encodedEntryBytes = 48
	// replyEntryBytes covers one item of a reply, both as built and as encoded.
	replyEntryBytes = 128
)

// call is one request on its way to an answer.
type call struct {
	*connection
	preamble
	api      api
	clientID string
	request  kmsg.Request // nil if the version is not served
	frame    []byte       // which request points into

	// ctx ends with the connection, and present as soon as the client has closed its side. Calls
	// that only wait on the client's behalf take present.
	ctx, present context.Context
	// image is the metadata as of when the call is served.
	image *controller.Image
	// finish is what is left to do after api.begin.
	finish func() (kmsg.Response, error)

	frameGrant, requestGrant, surveyGrant, replyGrant grant
	released                                          chan struct{}
}

// readCall reads and decodes the request that p starts, within the budgets.
func (c *connection) readCall(ctx context.Context, p preamble) (_ *call, err error) {
	call := &call{connection: c, preamble: p, api: c.apis[p.key], ctx: ctx, present: ctx, released: make(chan struct{})}
	limit := maxStructureBytes
	if p.key == kmsg.Produce {
		limit = maxProduceBytes
	}
	switch {
	case call.api.serve == nil && call.api.begin == nil, !call.api.covers(p.version) && p.key != kmsg.ApiVersions:
		return nil, fmt.Errorf("%v is not served", p)
	case p.size > limit:
		return nil, fmt.Errorf("%v has %d bytes, the limit is %d", p, p.size, limit)
	}
	if err := call.read(); err != nil {
		call.release()
		return nil, fmt.Errorf("%v: %w", p, err)
	}
	return call, nil
}

func (c *call) read() (err error) {
	if c.frameGrant, err = c.frames.take(c.ctx, c.size); err != nil {
		return gone(err)
	}
	if c.key == kmsg.Produce {
		c.frame = c.memory.buffer(c.size)
	} else {
		c.frame = make([]byte, c.size)
	}
	if err := c.readFrame(c.ctx, c.frame); err != nil || !c.api.covers(c.version) {
		return err
	}
	return c.decode()
}

func (c *call) decode() (err error) {
	req := c.blankRequest()
	var body []byte
	var records int
	if c.clientID, body, err = splitRequest(c.frame, req.IsFlexible()); err == nil && c.key == kmsg.Produce {
		records, err = recordBytes(body, req)
	}
	if err != nil {
		return err
	}
	structure := len(c.frame) - records
	if structure > maxStructureBytes {
		return fmt.Errorf("it has %d bytes beside its records, the limit is %d", structure, maxStructureBytes)
	}
	req, size, err := c.parse(body, structure)
	if err != nil {
		return err
	}
	var granted bool
	if c.requestGrant, granted = c.requests.try(size); granted {
		c.request = req
		return nil
	}
	// What was decoded is in no budget, so it is dropped for the wait.
	if c.requestGrant, err = c.requests.take(c.ctx, size); err != nil {
		return gone(err)
	}
	c.request, _, err = c.parse(body, structure)
	return err
}

// parse also returns how much memory the request stands for.
func (c *call) parse(body []byte, structure int) (_ kmsg.Request, size int, _ error) {
	decoding, err := c.decoding.take(c.ctx, structure)
	if err != nil {
		return nil, 0, gone(err)
	}
	defer decoding.release()
	req := c.blankRequest()
	if err := req.ReadFrom(body); err != nil {
		return nil, 0, fmt.Errorf("%w: %w", errMalformed, err)
	}
	entries := footprintOf(req).entries
	if entries > maxEntries {
		return nil, 0, fmt.Errorf("it has %d entries, the limit is %d", entries, maxEntries)
	}
	return req, structure + entries*entryBytes, nil
}

func (p preamble) blankRequest() kmsg.Request {
	req := p.key.Request()
	req.SetVersion(p.version)
	return req
}

// begin does the part of a call that must keep its place among the connection's others.
func (c *call) begin() {
	if err := c.awaitMetadata(); err != nil {
		c.finish = func() (kmsg.Response, error) { return nil, err }
		return
	}
	c.finish = c.api.begin(c)
	c.memory.recycle(c.frame)
	c.request, c.frame = nil, nil
	c.frameGrant.release()
}

func (c *call) answer() error {
	resp, err := c.respond()
	if resp == nil || err != nil { // A call that was cut short may have left half an answer.
		return err
	}
	return c.reply(resp)
}

func (c *call) respond() (kmsg.Response, error) {
	if c.finish != nil {
		return c.finish()
	}
	if !c.api.early {
		if err := c.awaitMetadata(); err != nil {
			return nil, err
		}
	}
	resp := c.api.serve(c)
	return resp, gone(c.ctx.Err())
}

// awaitMetadata holds a call back while the node starts, since until then it would deny that any
// topic exists.
func (c *call) awaitMetadata() error {
	if c.image, _ = c.broker.Metadata(); c.image.Version > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, startPatience)
	defer cancel()
	err := c.node.Ready(ctx)
	if c.image, _ = c.broker.Metadata(); c.image.Version > 0 {
		return nil
	}
	return fmt.Errorf("the node is not ready: %w", err)
}

// startPatience is short, so that a client soon tries another node.
const startPatience = 5 * time.Second

// reserve waits for room for a reply of n bytes, unless the call has room already. It reports false
// if the connection ends first.
func (c *call) reserve(n int) bool {
	var err error
	if c.replyGrant.budget == nil {
		c.replyGrant, err = c.replies.take(c.ctx, n)
	}
	return err == nil
}

// survey waits for a turn to gather a reply whose size is known only afterwards. The turn lasts
// until the reply has its room. It reports false if the connection ends first.
func (c *call) survey() bool {
	return c.surveyGrant.budget != nil || c.surveys.enlarge(c.ctx, &c.surveyGrant, 1) == nil
}

func (c *call) reply(resp kmsg.Response) error {
	f := footprintOf(resp)
	if !c.reserve(f.bytes + f.entries*replyEntryBytes) {
		return gone(c.ctx.Err())
	}
	frame := appendReply(c.memory.buffer(f.bytes + (f.entries+1)*encodedEntryBytes)[:0], c.correlation, resp)
	defer c.memory.recycle(frame)
	// A client that is slow to read holds nothing but these bytes. Those that a call did not foresee
	// repeat the request's own words, and stay in its grant.
	c.request, c.frame, c.finish = nil, nil, nil
	c.frameGrant.release()
	c.requestGrant.shrink(max(len(frame)-int(c.replyGrant.size), 0))
	c.surveyGrant.release()
	c.replyGrant.shrink(cap(frame))
	return c.write(c.ctx, frame)
}

func (c *call) release() {
	c.frameGrant.release()
	c.requestGrant.release()
	c.surveyGrant.release()
	c.replyGrant.release()
	close(c.released)
}

func (c *call) isReleased() bool {
	select {
	case <-c.released:
		return true
	default:
		return false
	}
}

// within bounds a call by the timeout that its request states, if any.
func (c *call) within(timeoutMillis int32) (context.Context, context.CancelFunc) {
	if timeoutMillis <= 0 {
		return context.WithTimeout(c.ctx, defaultTimeout)
	}
	return context.WithTimeout(c.ctx, min(millis(timeoutMillis), maxTimeout))
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
