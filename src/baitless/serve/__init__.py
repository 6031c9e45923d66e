"""One worker pool behind HTTP, spamd and milter listeners."""
