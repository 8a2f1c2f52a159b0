"""Token sequences as a prefix tree, in which each distinct token appears once."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Tokens = Sequence[int]
Nodes = NDArray[np.intp]


def shared_length(first: Tokens, second: Tokens) -> int:
    """How many tokens two sequences have in common at the start."""
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


class PrefixTree:
    """Nodes are numbered depth first, so the descendants of node n are exactly n + 1 to ends[n] - 1."""

    def __init__(self, sequences: Sequence[Tokens]) -> None:
        tokens: list[int] = []
        depths: list[int] = []
        ends: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        """The nodes of each sequence."""
        path: list[int] = []
        previous: Tokens = ()
        for index in sorted(range(len(sequences)), key=lambda index: tuple(sequences[index])):
            sequence = sequences[index]
            shared = shared_length(previous, sequence)
            for node in path[shared:]:
                ends[node] = len(tokens)
            path = path[:shared] + list(range(len(tokens), len(tokens) + len(sequence) - shared))
            tokens += sequence[shared:]
            depths += range(shared, len(sequence))
            ends += [0] * (len(sequence) - shared)
            self.paths[index], previous = path, sequence
        for node in path:
            ends[node] = len(tokens)
        self.tokens, self.depths, self.ends = (np.array(column, dtype=np.intp) for column in (tokens, depths, ends))

    def __len__(self) -> int:
        return len(self.tokens)

    def names(self, halves: bool) -> list[bytes]:
        """A hash of the text up to each node, and of the precision in which it is fed."""
        found, path = [], [bytes(halves)]
        for token, depth in zip(self.tokens.tolist(), self.depths.tolist(), strict=True):
            path[depth + 1 :] = [blake2b(b"%b %d" % (path[depth], token), digest_size=16).digest()]
            found.append(path[-1])
        return found

    def sees(self, queries: Nodes, keys: Nodes) -> NDArray[np.bool_]:
        """The attention mask: whether each key is the query itself or one of its ancestors."""
        mask: NDArray[np.bool_] = (keys <= queries[:, None]) & (queries[:, None] < self.ends[keys])
        return mask
