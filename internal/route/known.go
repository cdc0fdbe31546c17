package route

import "math"

// Known returns the version of the metadata up to which all the topics are cached or known to be
// missing, and 0 if one has not been asked for. It suits MetadataRequest.Have while they are watched.
func (r *Router) Known(names ...string) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	version := int64(math.MaxInt64)
	for _, name := range names {
		e := r.entry(name)
		if e == nil {
			return 0
		}
		version = min(version, e.version)
	}
	return min(version, r.version)
}
