package log

import (
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/fileformat"
)

// Failures of storage and of batches. They are matched with errors.Is, also across the network.
var (
	// ErrLocked means that a directory is in use, by this process or another.
	ErrLocked = errcode.New("locked", "directory is in use")
	// ErrStorageFull means that the disk or a quota has no room left.
	ErrStorageFull = errcode.NewRetriable("storage_full", "storage is full")
	// ErrCorrupt means that stored bytes are not the ones that were written.
	ErrCorrupt = fileformat.ErrDamaged
	// ErrNewerFormat means that a file was written by a later release.
	ErrNewerFormat = fileformat.ErrNewer
	// ErrInvalidBatch means that a batch is malformed, fails its CRC or uses transactions.
	ErrInvalidBatch = errcode.New("invalid_batch", "invalid record batch")
	// ErrKeyRequired means that a record has a nil key, and its log is compacted.
	ErrKeyRequired = errcode.New("key_required", "a compacted topic needs a key on every record")
	// ErrBatchTooLarge means that a batch exceeds MaxBatchBytes, MaxDecompressedBytes or
	// MaxRecordHeaders.
	ErrBatchTooLarge = errcode.New("batch_too_large", "record batch too large")
)
