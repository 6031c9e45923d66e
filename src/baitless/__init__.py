"""A self-hosted phishing detector."""

__version__ = "0.1.0"
