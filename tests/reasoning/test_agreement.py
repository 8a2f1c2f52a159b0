import pytest

from vestige.reasoning.agreement import Agreement, agreement

pytestmark = pytest.mark.filterwarnings("error")


def test_figures_use_the_whole_scale_and_only_pairs_scored_by_both():
    result = agreement([0, 1, 5, None, 2], [1, 5, 5, 3, None])
    assert (result.n, result.unscored) == (3, 2)
    assert result.spearman == pytest.approx(3**0.5 / 2)
    # Squared differences sum to 17 over the 3 pairs, and to 99 over all 9 pairings.
    assert result.kappa == pytest.approx(1 - (17 / 3) / (99 / 9))
    assert result.inferable == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([], [], Agreement(0, 0, None, None, None)),
        ([None, 1], [0, None], Agreement(0, 2, None, None, None)),
        ([4, 4], [4, 4], Agreement(2, 0, None, None, 1.0)),
        ([2], [3], Agreement(1, 0, None, 0.0, 0.0)),
        ([3, 3], [0, 5], Agreement(2, 0, None, 0.0, 0.5)),
    ],
)
def test_an_undefined_figure_is_none(a, b, expected):
    assert agreement(a, b) == expected


@pytest.mark.parametrize(("a", "b"), [([1, 2], [1]), ([1, 6], [1, 2])])
def test_lists_that_do_not_match_or_leave_the_scale_are_refused(a, b):
    with pytest.raises(ValueError):
        agreement(a, b)
