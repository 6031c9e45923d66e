"""Adapting a bundle to one site's mail, without torch."""
