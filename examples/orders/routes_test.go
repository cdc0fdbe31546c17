package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replogtest"
)

const tea = `{"id": "a1", "item": "tea", "quantity": 2}`

func post(s *shop, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.routes().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(body)))
	return w
}

func TestBadOrdersAreRefusedWithTheReason(t *testing.T) {
	for body, reason := range map[string]string{
		"":        "looks like",
		tea + tea: "looks like",
		`{"id": "a/1", "item": "tea", "quantity": 2}`: "id must be",
		`{"id": "a1", "quantity": 2}`:                 "item is missing",
		`{"id": "a1", "item": "tea", "quantity": -2}`: "quantity must be",
	} {
		w := post(&shop{}, body)
		require.Equal(t, http.StatusBadRequest, w.Code, body)
		require.Contains(t, w.Body.String(), reason)
	}
	require.Equal(t, http.StatusRequestEntityTooLarge, post(&shop{}, tea+strings.Repeat(" ", maxOrderBytes)).Code)
}

func TestOrderIsNotAcceptedWithoutAMajority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := replogtest.NewCluster(t, replogtest.Config{Quorum: true})
		s, err := openShop(t.Context(), cluster.Node(1))
		require.NoError(t, err)
		require.Equal(t, http.StatusAccepted, post(s, tea).Code)
		cluster.Kill(2)
		cluster.Kill(3)
		require.Equal(t, http.StatusServiceUnavailable, post(s, tea).Code)
	})
}

func TestOrderProcessedTwiceCountsOnce(t *testing.T) {
	s := &shop{receipts: map[string]receipt{}}
	s.file(receipt{order: order{ID: "a1"}, Cents: 500, ProcessedBy: 1})
	s.file(receipt{order: order{ID: "a1"}, Cents: 500, ProcessedBy: 2})
	require.Equal(t, totals{Processed: 1, Cents: 500}, s.totals)
}
