"""Metrics, calibration, baselines and the report."""
