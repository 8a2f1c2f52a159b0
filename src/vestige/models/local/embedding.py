"""Sentence embeddings, for the `retrieve` tool."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import transformers
from numpy.typing import NDArray

from vestige.errors import InputError, missing_extra


@cache
def load_embedder(name: str) -> Callable[[Sequence[str]], NDArray[np.float32]]:
    """A function from texts to vectors of length 1."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise missing_extra("retrieve", "the retrieve tool") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the embedding model {name} ({str(error).strip().splitlines()[0]})") from error
    return lambda texts: np.asarray(
        model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False), np.float32
    )
