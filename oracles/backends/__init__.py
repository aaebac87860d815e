"""One backend for each kind of builder. Each turns a request into an observation."""
