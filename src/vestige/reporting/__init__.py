"""Turns a run into a terminal table or an HTML page."""
