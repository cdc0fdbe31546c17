package replog

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBadProducerSettingIsNamed(t *testing.T) {
	for field, cfg := range map[string]ProducerConfig{
		"Acks":            {Acks: 3},
		"DeliveryTimeout": {DeliveryTimeout: -1},
		"MaxRetries":      {MaxRetries: -2},
		"RetryBackoff":    {RetryBackoff: -1},
		"Linger":          {Linger: -1},
		"BufferBytes":     {BufferBytes: -1},
		"Compression":     {Compression: Zstd + 1},
	} {
		err := cfg.validate()
		require.ErrorIs(t, err, ErrInvalidConfig)
		require.ErrorContains(t, err, field)
	}
}

func TestZeroMaxRetriesMeansNoLimit(t *testing.T) {
	for set, want := range map[int]int{0: math.MaxInt, NoRetries: 0, 3: 3} {
		cfg := ProducerConfig{MaxRetries: set}
		require.NoError(t, cfg.validate())
		require.Equal(t, want, cfg.withDefaults().MaxRetries)
	}
}
