package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/replog/replog"
)

const (
	requestTimeout = 10 * time.Second
	maxOrderBytes  = 4 << 10
	maxQuantity    = 1000
)

var orderID = regexp.MustCompile(`^[\w-]{1,64}$`)

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", s.placeOrder)
	mux.HandleFunc("GET /orders", s.showTotals)
	mux.HandleFunc("GET /orders/{id}", s.showReceipt)
	return mux
}

func (s *shop) placeOrder(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxOrderBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("an order has at most %d bytes", maxOrderBytes), http.StatusRequestEntityTooLarge)
		return
	}
	var o order
	if err == nil {
		o, err = parseOrder(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(req.Context(), requestTimeout)
	defer cancel()
	switch err := publish(ctx, s.producer, ordersTopic, o.ID, o); {
	case errors.Is(err, replog.ErrOutcomeUnknown):
		http.Error(w, "the order may have been taken; place it again with the same id: "+err.Error(), http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, "the order was not taken: "+err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Location", "/orders/"+o.ID)
		reply(w, http.StatusAccepted, o)
	}
}

func parseOrder(body []byte) (o order, err error) {
	switch err := json.Unmarshal(body, &o); {
	case err != nil:
		return o, fmt.Errorf(`an order looks like {"id": "a1", "item": "tea", "quantity": 2}: %w`, err)
	case !orderID.MatchString(o.ID):
		return o, errors.New("id must be 1 to 64 letters, digits, '_' or '-'")
	case o.Item == "":
		return o, errors.New("item is missing")
	case o.Quantity < 1 || o.Quantity > maxQuantity:
		return o, fmt.Errorf("quantity must be 1 to %d", maxQuantity)
	}
	return o, nil
}

func (s *shop) showReceipt(w http.ResponseWriter, req *http.Request) {
	s.mu.Lock()
	r, ok := s.receipts[req.PathValue("id")]
	s.mu.Unlock()
	if !ok {
		http.Error(w, "no receipt: the order is unknown, or not processed yet", http.StatusNotFound)
		return
	}
	reply(w, http.StatusOK, r)
}

func (s *shop) showTotals(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	t := s.totals
	s.mu.Unlock()
	reply(w, http.StatusOK, t)
}

func reply[T order | receipt | totals](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the caller has gone
}
