"""A stable hash, for cache keys and for telling inputs apart."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
