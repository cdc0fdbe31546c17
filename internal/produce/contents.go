package produce

import (
	"github.com/replog/replog/log"
)

// contents are the bytes of a batch: first in a builder, then encoded.
type contents struct {
	buffer  []byte // from the pool
	builder log.Builder
	encoded log.Batch // nil until the builder is finished
}

// A node stamps the offset and the leader epoch, which are all that precedes stampedBytes but for
// the length.
const (
	lengthStart, lengthEnd = 8, 12
	stampedBytes           = 16
)

// moveTo continues the batch in another buffer, without the records at the ascending indexes in drop.
func (c *contents) moveTo(buffer []byte, codec *log.Codec, drop []int) (err error) {
	from := c.encoded
	if from == nil {
		if from, err = c.builder.Finish(codec, log.NoCompression, nil); err != nil {
			return err
		}
	}
	*c = contents{buffer: buffer}
	c.builder.Reset(buffer)
	i := 0
	for record, err := range codec.Records(from) {
		switch {
		case err != nil:
			return err
		case len(drop) > 0 && drop[0] == i:
			drop = drop[1:]
		default:
			c.builder.Add(record)
		}
		i++
	}
	return nil
}

// copyTo leaves the encoded batch to an Append that has not returned, and goes on with a copy. It
// does not read what that call may be stamping.
func (c *contents) copyTo(buffer []byte) {
	to := buffer[:len(c.encoded)]
	clear(to[:stampedBytes])
	copy(to[lengthStart:lengthEnd], c.encoded[lengthStart:])
	copy(to[stampedBytes:], c.encoded[stampedBytes:])
	*c = contents{buffer: buffer, encoded: to}
}

// encode makes encoded current. id is nil for a batch that is not numbered.
func (c *contents) encode(codec *log.Codec, compression log.Compression, id *log.Producer) (err error) {
	switch {
	case c.encoded == nil:
		c.encoded, err = c.builder.Finish(codec, compression, id)
		if c.encoded.Compression() != log.NoCompression {
			c.encoded = append(c.buffer[:0], c.encoded...) // the budget counts no other memory
		}
	case id != nil && c.encoded.Producer() != *id:
		c.encoded.SetProducer(*id)
	}
	return err
}
