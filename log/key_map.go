package log

import (
	"bytes"
	"encoding/binary"
)

// A slot of a keyMap is zero, or else
//
//	1 | five bits of the key's hash | chunk: 10 bits | position in the chunk: 16 bits
const (
	slotPositionBits = 16
	slotAddressBits  = 26
	slotBytes        = 4

	keyChunkBytes  = 1 << slotPositionBits
	maxKeyMapBytes = 1 << slotAddressBits
	minKeySlots    = 64
)

// keyMap holds the latest offset of each key, in bounded memory that grows with its contents. It
// holds the keys themselves: a hash only says where to look.
type keyMap struct {
	hash  func([]byte) uint64
	room  int // the bytes that it may still allocate
	count int
	slots []uint32 // a power of two, probed in order
	// chunks hold entries back to back: offset in 8 bytes | key length as a varint | key. An entry
	// that is larger than keyChunkBytes has a chunk to itself.
	chunks [][]byte
}

func newKeyMap(maxBytes int, hash func([]byte) uint64) *keyMap {
	return &keyMap{hash: hash, room: min(maxBytes, maxKeyMapBytes) - minKeySlots*slotBytes, slots: make([]uint32, minKeySlots)}
}

// latest returns the offset last put for key, or -1.
func (m *keyMap) latest(key []byte) int64 {
	if slot, _ := m.find(key); *slot != 0 {
		return int64(binary.LittleEndian.Uint64(m.entry(*slot)))
	}
	return -1
}

// put reports false if the key is new and there is no room. There is always room for one.
func (m *keyMap) put(key []byte, offset int64) bool {
	slot, tag := m.find(key)
	if *slot != 0 {
		binary.LittleEndian.PutUint64(m.entry(*slot), uint64(offset))
		return true
	}
	if m.count >= len(m.slots)/4*3 {
		if !m.grow() {
			return false
		}
		slot, _ = m.find(key)
	}
	if !m.reserve(8 + binary.MaxVarintLen32 + len(key)) {
		return false
	}
	last := len(m.chunks) - 1
	chunk := m.chunks[last]
	*slot = tag | uint32(last<<slotPositionBits|len(chunk))
	chunk = binary.LittleEndian.AppendUint64(chunk, uint64(offset))
	m.chunks[last] = append(binary.AppendUvarint(chunk, uint64(len(key))), key...)
	m.count++
	return true
}

// find returns the slot that holds key or else the free one where it belongs, and the slot's top bits.
func (m *keyMap) find(key []byte) (slot *uint32, tag uint32) {
	hash := m.hash(key)
	tag = uint32(1<<5|hash>>59) << slotAddressBits
	for ; ; hash++ {
		slot = &m.slots[hash&uint64(len(m.slots)-1)]
		if *slot == 0 || (*slot^tag)>>slotAddressBits == 0 && bytes.Equal(m.key(*slot), key) {
			return slot, tag
		}
	}
}

func (m *keyMap) entry(slot uint32) []byte {
	address := slot & (1<<slotAddressBits - 1)
	return m.chunks[address>>slotPositionBits][address&(keyChunkBytes-1):]
}

func (m *keyMap) key(slot uint32) []byte {
	rest := m.entry(slot)[8:]
	length, n := binary.Uvarint(rest)
	return rest[n:][:length]
}

// grow doubles the slots, if there is room for the old and the new at once.
func (m *keyMap) grow() bool {
	old := m.slots
	if m.room < 2*len(old)*slotBytes {
		return false
	}
	m.slots, m.room = make([]uint32, 2*len(old)), m.room-len(old)*slotBytes
	for _, held := range old {
		if held != 0 {
			slot, _ := m.find(m.key(held))
			*slot = held
		}
	}
	return true
}

// reserve makes sure that the last chunk can take size more bytes.
func (m *keyMap) reserve(size int) bool {
	if n := len(m.chunks); n > 0 && len(m.chunks[n-1])+size <= keyChunkBytes {
		return true
	}
	size = max(size, keyChunkBytes)
	if size > m.room && m.count > 0 {
		return false
	}
	var chunk []byte // The first grows by itself, since many passes meet only a few keys.
	if m.count > 0 {
		chunk = make([]byte, 0, size)
	}
	m.chunks, m.room = append(m.chunks, chunk), m.room-size
	return true
}
