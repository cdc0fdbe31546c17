package rpc

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/replog/replog/internal/wire"
)

// Server answers the calls of Clients. It is safe for concurrent use.
type Server struct {
	endpoint *endpoint
	// requestBytes is MaxInFlightBytes, shared by all connections.
	requestBytes *semaphore.Weighted
	replies      unsentReplies
	sharedSlots  chan struct{}
	encoders     chan struct{} // a slot for each reply being encoded
	// bodies holds the large buffers of ordered requests, by the bit length of their size. A
	// connection that kept its own would hold memory that no budget counts.
	bodies [32]sync.Pool

	mu        sync.RWMutex
	handlers  map[uint16]handler
	acceptors []*Acceptor
	closed    bool
}

// handler is a method's handler without its types. One of the two is set.
type handler struct {
	concurrent func(r *request, body []byte) (*outFrame, error)
	// ordered returns no finish if nothing is left to do or to send.
	ordered func(r *request, body []byte) (finish func() (*outFrame, error), err error)
}

// NewServer returns a Server with no methods and no listener.
func NewServer(o Options) *Server {
	e := newEndpoint(o)
	return &Server{
		endpoint: e, handlers: map[uint16]handler{},
		requestBytes: semaphore.NewWeighted(e.MaxInFlightBytes),
		replies:      unsentReplies{limit: e.MaxInFlightBytes, streams: map[*Stream]int64{}},
		sharedSlots:  make(chan struct{}, connectionShares*e.MaxCalls),
		encoders:     make(chan struct{}, 2*runtime.GOMAXPROCS(0)),
	}
}

// Serve answers calls on l, which the Server then owns. It returns at once.
func (s *Server) Serve(l net.Listener) {
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.acceptors = append(s.acceptors, s.endpoint.serve(l, s.serveStream))
	}
	s.mu.Unlock()
	if closed {
		_ = l.Close()
	}
}

// Close closes the listeners and connections, cancels the handlers and waits for them. Calls in
// flight end with an unknown outcome, whatever their handlers then return.
func (s *Server) Close() (err error) {
	s.mu.Lock()
	s.closed = true
	acceptors := s.acceptors
	s.mu.Unlock()
	for _, a := range acceptors {
		a.cancel()
	}
	for _, a := range acceptors {
		err = errors.Join(err, a.Close())
	}
	return err
}

// Handle has h answer m, on a goroutine for each call. h may keep req and payload. The payload it
// returns is read after it has returned. Its context ends when the caller gives up or the
// connection ends. A nil response arrives as a zero one.
func Handle[Req, Resp any](s *Server, m Method[Req, Resp], h func(ctx context.Context, req *Req, payload []byte) (*Resp, [][]byte, error)) {
	s.setHandler(uint16(m), handler{concurrent: func(r *request, body []byte) (*outFrame, error) {
		req, payload, err := decodeRequest[Req](r, body)
		if err != nil {
			return nil, err
		}
		resp, replyPayload, err := h(r.ctx, req, payload)
		if err != nil {
			return nil, err
		}
		if len(replyPayload) == 0 { // A payload is uncounted until the reply is made, so it must not wait.
			defer r.conn.takeEncoder()()
		}
		return encodeReply(r, resp, replyPayload)
	}})
}

// HandleOrdered has h take a connection's calls of m one by one, in the order they were sent.
// Nothing more is read from the connection until h returns, cancellations included, and payload is
// valid only until then. Unless h fails, finish then runs as a Handle handler does, even for
// Notify. A nil finish gives a zero response.
func HandleOrdered[Req, Resp any](s *Server, m Method[Req, Resp], h func(ctx context.Context, req *Req, payload []byte) (finish func(context.Context) (*Resp, error), err error)) {
	s.setHandler(uint16(m), handler{ordered: func(r *request, body []byte) (func() (*outFrame, error), error) {
		req, payload, err := decodeRequest[Req](r, body)
		if err != nil {
			return nil, err
		}
		finish, err := h(r.ctx, req, payload)
		if finish == nil && r.kind == notifyFrame {
			return nil, err
		}
		return func() (*outFrame, error) {
			if finish == nil {
				return encodeReply(r, new(Resp), nil)
			}
			resp, err := finish(r.ctx)
			if err != nil {
				return nil, err
			}
			return encodeReply(r, resp, nil)
		}, err
	}})
}

func (s *Server) setHandler(method uint16, h handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[method] = h
}

func (s *Server) handler(method uint16) (h handler, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	h, ok = s.handlers[method]
	return h, ok
}

func decodeRequest[Req any](r *request, body []byte) (*Req, []byte, error) {
	control, payload := r.split(body)
	req := new(Req)
	return req, payload, wire.Decode(r.stream.endpoint.codec, control, req)
}

// encodeReply returns no frame if none is wanted.
func encodeReply[Resp any](r *request, resp *Resp, payload [][]byte) (*outFrame, error) {
	if r.kind == notifyFrame {
		return nil, nil
	}
	f, err := encodeFrame(r.stream, header{kind: replyFrame, id: r.id}, resp, payload)
	if err != nil {
		return nil, outcomeUnknown(err) // The handler has done its work.
	}
	return f, nil
}
