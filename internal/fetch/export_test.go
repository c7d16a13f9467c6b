package fetch

// Codecs is every compression codec.
var Codecs = codecs

// Held is the bytes that count against the budget.
func (f *Fetcher) Held() int64 { return f.held.Load() }
