package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/replog/replog"
	metrics "github.com/replog/replog/ext/prometheus"
)

const (
	// probeWait leaves time to answer within Kubernetes's default timeout of a second.
	probeWait   = 750 * time.Millisecond
	httpTimeout = 30 * time.Second
	maxScrapes  = 4
)

// monitor serves metrics and probes. It listens before the nodes start, so that it can say that they
// are starting. A nil one does nothing.
type monitor struct {
	server   http.Server
	registry *prometheus.Registry
	nodes    atomic.Pointer[[]*replog.Node]
	serving  sync.WaitGroup
}

func startMonitor(addr string, logger *slog.Logger) (*monitor, error) {
	if addr == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	m, mux := &monitor{registry: prometheus.NewRegistry()}, http.NewServeMux()
	errorLog := slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
	}))
	mux.Handle("GET /livez", m.probe(running))
	mux.Handle("GET /readyz", m.probe((*replog.Node).Ready))
	mux.Handle("GET /insync", m.probe((*replog.Node).WaitInSync))
	m.server = http.Server{Handler: mux, ErrorLog: errorLog, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout}
	logger.Info("serving metrics and probes", "http", listener.Addr().String())
	m.serving.Go(func() {
		if err := m.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("metrics and probes have stopped", "error", err)
		}
	})
	return m, nil
}

// watch is called once, when the nodes have started.
func (m *monitor) watch(nodes ...*replog.Node) {
	if m == nil {
		return
	}
	for _, node := range nodes {
		m.registry.MustRegister(metrics.NewCollector(node))
	}
	m.nodes.Store(&nodes)
}

func running(node *replog.Node, _ context.Context) error {
	select {
	case <-node.Done():
		return errors.New("the node has stopped")
	default:
		return nil
	}
}

// probe answers 200 if every node passes check, and otherwise 503 with the reason.
func (m *monitor) probe(check func(*replog.Node, context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		nodes := m.nodes.Load()
		if nodes == nil {
			http.Error(w, "the node is recovering its logs", http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), probeWait)
		defer cancel()
		for _, node := range *nodes {
			if err := check(node, ctx); err != nil {
				http.Error(w, escape(err.Error()), http.StatusServiceUnavailable)
				return
			}
		}
		_, _ = fmt.Fprintln(w, "ok") // The prober has gone if this fails.
	}
}

func (m *monitor) close() {
	if m != nil {
		_ = m.server.Close() // It is only the listener's error.
		m.serving.Wait()
	}
}
