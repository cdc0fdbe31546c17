package controller

import (
	"context"
	"fmt"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/replica"
)

// The control protocol. Nodes call the controller; it calls nobody.
const (
	syncMethod    rpc.Method[syncRequest, syncReply]       = 1
	changeMethod  rpc.Method[TopicChange, versionReply]    = 2
	versionMethod rpc.Method[versionRequest, versionReply] = 3
	probeMethod   rpc.Method[probeRequest, probeReply]     = 4
	operateMethod rpc.Method[Operation, versionReply]      = 5
)

// syncRequest reports a node's state, and waits for the changes after the version it has applied.
type syncRequest struct {
	From            replica.Member
	ControllerEpoch int32
	// Sequence rises with each request, so that one that was held up cannot undo a later one.
	Sequence int64
	Version  int64
	// Whole asks for the whole image. A node that was away may have missed changes that concern it
	// and that no later one mentions.
	Whole     bool
	Stopping  bool
	Endpoints map[string]string `codec:",omitempty"`
	Report    replica.Report
}

type syncReply struct {
	ControllerEpoch int32
	Version         int64
	// Whole says that Changes start from an empty image.
	Whole   bool
	Changes []change
}

type versionRequest struct{}

type versionReply struct {
	Version int64
	Outcome Outcome `codec:",omitempty"` // of an Operation
}

// probeRequest asks whether a node's process is the one that registered. With Hold there is no
// answer for as long as it is.
type probeRequest struct {
	Process string
	Hold    bool
}

type probeReply struct{}

func (a *Agent) newServer() *rpc.Server {
	server := rpc.NewServer(a.rpc)
	serve(a, server, syncMethod, (*controller).sync)
	serve(a, server, changeMethod, (*controller).changeTopic)
	serve(a, server, operateMethod, (*controller).operate)
	serve(a, server, versionMethod, (*controller).version)
	rpc.Handle(server, probeMethod, func(ctx context.Context, req *probeRequest, _ []byte) (*probeReply, [][]byte, error) {
		if req.Process != a.process {
			return nil, nil, fmt.Errorf("%w: another process has this address", errcode.ErrUnavailable)
		}
		if req.Hold {
			<-ctx.Done()
			return nil, nil, ctx.Err()
		}
		return &probeReply{}, nil, nil
	})
	return server
}

type handler[Req, Reply any] func(*controller, context.Context, *Req) (*Reply, error)

func serve[Req, Reply any](a *Agent, server *rpc.Server, method rpc.Method[Req, Reply], h handler[Req, Reply]) {
	rpc.Handle(server, method, func(ctx context.Context, req *Req, _ []byte) (*Reply, [][]byte, error) {
		reply, err := callHere(ctx, a, h, req)
		return reply, nil, err
	})
}

// term is this node's time as controller. It answers once the metadata is loaded.
type term struct {
	ctx           context.Context
	end           context.CancelFunc
	rosterChanged chan struct{}
	loaded        chan struct{}
	controller    *controller
	err           error
}

func callHere[Req, Reply any](ctx context.Context, a *Agent, h handler[Req, Reply], req *Req) (*Reply, error) {
	t := a.term.Load()
	if t == nil {
		return nil, errOutOfOffice
	}
	ctx, cancel := wake.Either(ctx, t.ctx)
	defer cancel()
	select {
	case <-t.loaded:
	case <-ctx.Done():
		return nil, unavailable(ctx.Err())
	}
	if t.err != nil {
		return nil, unavailable(t.err)
	}
	reply, err := h(t.controller, ctx, req)
	if err != nil && t.ctx.Err() != nil {
		err = errOutOfOffice
	}
	return reply, err
}

// line is a node's way to the controller of one epoch.
type line struct {
	ctx    context.Context // ends when that controller is no longer the one to ask
	office officeRecord
	client *rpc.Client // nil if this node is the controller
}

func call[Req, Reply any](ctx context.Context, a *Agent, l *line, method rpc.Method[Req, Reply], h handler[Req, Reply], req *Req) (reply *Reply, err error) {
	if l == nil {
		return nil, fmt.Errorf("%w: node %d knows of no controller", errcode.ErrUnavailable, a.id)
	}
	ctx, cancel := wake.Either(ctx, l.ctx)
	defer cancel()
	if l.client == nil {
		reply, err = callHere(ctx, a, h, req)
	} else {
		reply, _, err = rpc.Call(ctx, l.client, method, req)
	}
	if err != nil && l.ctx.Err() != nil {
		err = fmt.Errorf("%w: node %d is no longer the controller", errcode.ErrUnavailable, l.office.Node)
	}
	return reply, err
}
