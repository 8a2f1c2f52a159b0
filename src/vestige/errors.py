"""The errors that Vestige raises on purpose. Their messages are written for the user."""


class VestigeError(Exception):
    """Base of every expected failure."""


class InputError(VestigeError):
    """A file, option or setting is wrong. The command exits with 2."""


class ModelError(VestigeError):
    """A model or its server failed. The command exits with 1."""


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for a feature whose optional dependency is not installed."""
    return InputError(f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in Vestige's folder")
