"""Probes that read what a model believes, and their calibration."""
