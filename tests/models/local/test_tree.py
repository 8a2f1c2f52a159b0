import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vestige.models.local.tree import PrefixTree


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=12))
def test_each_prefix_is_one_node_that_sees_exactly_its_own_past(sequences):
    tree = PrefixTree(sequences)
    assert len(tree) == len({tuple(row[: end + 1]) for row in sequences for end in range(len(row))})
    for row, path in zip(sequences, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == row
        assert tree.depths[path].tolist() == list(range(len(row)))
        for at, seen in enumerate(tree.sees(np.array(path), np.arange(len(tree)))):
            assert np.flatnonzero(seen).tolist() == path[: at + 1]
