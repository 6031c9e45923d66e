"""Typed settings, read from TOML presets and overrides."""
