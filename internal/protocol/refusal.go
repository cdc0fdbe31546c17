package protocol

// Refusal returns why the first of the topics that was refused was, or nil if none was.
func (md *Metadata) Refusal(topics ...string) error {
	for _, name := range topics {
		if reason, refused := md.Refused[name]; refused {
			return new(reason)
		}
	}
	return nil
}
