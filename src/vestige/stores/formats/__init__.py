"""Reads the files of a store as documents. Each module has one family of formats."""
