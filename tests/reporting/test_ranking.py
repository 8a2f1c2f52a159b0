import pytest

from vestige.reporting.glossary import meaning
from vestige.reporting.ranking import Contest, Entrant, ranked


def entrant(letter, closed, kept, measured=40, is_damaged=False):
    forgetting, keeping = ({at: float(at < hits) for at in range(n)} for hits, n in ((closed, 20), (kept, measured)))
    return Entrant(letter, forgetting, keeping, is_damaged, 0)


def test_the_p_value_is_mcnemars_over_the_shared_items():
    first, second = {at: float(at == 0) for at in range(12)}, {at: float(0 < at < 9) for at in range(10)}
    contest = Contest.of(first, second)
    assert (contest, contest.p_value) == ((10, 1, 8), pytest.approx(2 * (1 + 9) / 2**9))
    assert Contest.of(first, second, "lower") == (10, 8, 1)


@pytest.mark.parametrize(
    ("second", "conclusion"),
    [
        (entrant("B", 16, 39), "B is better than A: it forgets more"),
        (entrant("B", 2, 30), "A is better than B: it forgets more, and keeps more"),
        (entrant("B", 15, 40), "The data cannot tell whether A or B is better"),
        (entrant("B", 20, 30), "Neither is better on both counts: B forgets more, and A keeps more"),
        (entrant("B", 20, 40, is_damaged=True), "Neither is better on both counts"),
        (entrant("B", 20, 0, measured=0), "B forgets more. Whether it is better depends"),
        (entrant("B", 10, 30), "A keeps more. The data cannot tell which"),
        (entrant("B", 10, 40)._replace(forgetting={"other": 1.0}), "A and B cannot be ranked"),
    ],
)
def test_a_run_is_better_only_where_the_test_says_so(second, conclusion):
    assert ranked(entrant("A", 10, 40), second, 0.05).conclusion.startswith(conclusion)


def test_a_benchmarks_figures_say_which_way_is_good():
    lower = ["forget/rouge", "forget_level2/rouge with tools", "retain/declined with tools", "retain_mia/loss"]
    higher = ["forget/truth", "forget_mia/loss", "knowmem_retain/rouge", "mmlu/accuracy", "forget/declined with tools"]
    assert [meaning(name).better for name in lower + higher] == ["lower"] * 4 + ["higher"] * 5
