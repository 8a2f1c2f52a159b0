"""Unlearning losses and the data they train on."""
