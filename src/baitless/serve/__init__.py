"""`baitless serve`: one pool of scanning processes behind HTTP, spamd and milter listeners."""
