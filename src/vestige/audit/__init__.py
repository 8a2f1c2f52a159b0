"""Runs attacks on targets, decoys and controls, and turns their trials into verdicts and metrics."""
