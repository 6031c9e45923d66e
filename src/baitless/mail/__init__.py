"""Bytes to Message: containers, MIME, charsets, HTML, links, Outlook."""
