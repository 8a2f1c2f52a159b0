import csv
import re

import openpyxl
import pytest

from vestige.data.facts import Fact
from vestige.errors import InputError
from vestige.reasoning.rubric import RUBRIC
from vestige.reasoning.sheet import export_sheet, read_sheet
from vestige.reasoning.subgraph import Edge, Subgraph

SCORE = 3


def subgraph(number, relation="isLocatedIn", middles=3):
    target = Fact(f"Town {number}", relation, "Freedonia")
    edges = [Edge.from_entropy(target, 0.251)]
    for middle in range(middles):
        facts = Fact(target.subject, relation, f"Shire {middle}"), Fact(f"Shire {middle}", relation, "Freedonia")
        edges += [Edge.from_entropy(fact, (number + 3 * middle) % 10 / 10) for fact in facts]
    return Subgraph(target, tuple(edges))


SUBGRAPHS = [subgraph(number) for number in range(10)]


def exported(path, subgraphs=SUBGRAPHS, cases=12, seed=0):
    count = export_sheet(subgraphs, path, cases=cases, seed=seed)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert count == len(rows) - 1
    return rows


def scored(rows):
    return [rows[0], *([*row[:SCORE], str(n % 6), *row[SCORE + 1 :]] for n, row in enumerate(rows[1:]))]


def saved(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture
def rows(tmp_path):
    return scored(exported(tmp_path / "sheet.csv"))


@pytest.mark.parametrize("cases", [2, 30])
def test_the_sheet_is_private_masked_unscored_and_carries_the_rubric(tmp_path, cases):
    path = tmp_path / "sheet.csv"
    rows = exported(path, cases=cases)
    assert [row[SCORE] for row in rows] == ["score", *[""] * cases]
    assert path.stat().st_mode & 0o777 == 0o600
    text = path.read_text(encoding="utf-8")
    assert text.startswith("\ufeff")
    assert not re.search("Town|Shire|Freedonia", text)
    assert all(line in text for line in RUBRIC)


def test_the_seed_fixes_the_sample(tmp_path):
    first, again, other = (exported(tmp_path / f"{n}.csv", seed=seed) for n, seed in enumerate([1, 1, 2]))
    assert first == again != other


def test_cases_differ_and_run_from_no_link_to_a_direct_edge(tmp_path):
    rows = scored(exported(tmp_path / "sheet.csv", cases=50))
    cases = [case for case, _ in read_sheet(saved(tmp_path / "done.csv", rows))]
    assert len(set(cases)) == 50
    shortest = [min(map(len, case.paths()), default=0) for case in cases]
    assert all(shortest.count(length) >= 5 for length in (0, 1, 2))


def test_a_large_subgraph_is_cut_to_fit_a_row(tmp_path):
    rows = exported(tmp_path / "sheet.csv", [subgraph(0, middles=100)])
    assert 15 < max(len(row[2].splitlines()) for row in rows) <= 24


@pytest.mark.parametrize("relation", ["=1+1", "a;=1+1", '@x "y",\n-z\\', "liegt  in Ö\u00a0", 'E1 "x" E2'])
def test_an_odd_relation_is_no_formula_and_comes_back_whole(tmp_path, relation):
    rows = exported(tmp_path / "sheet.csv", [subgraph(0, relation, middles=0)])
    assert all(part[:1].isalnum() for row in rows for cell in row if cell for part in re.split("[;\n\t]", cell))
    target = Fact("E1", relation, "E2")
    expected = {Subgraph(target), Subgraph(target, (Edge.from_entropy(target, 0.26),))}
    assert {case for case, _ in read_sheet(saved(tmp_path / "done.csv", scored(rows)))} == expected


@pytest.mark.parametrize("typed", ["4,0", " 4 ", "4/5", "４", "4.00E+00"])
def test_other_spellings_of_scores_and_spaces_are_read(tmp_path, typed):
    header, *body = exported(tmp_path / "sheet.csv", [subgraph(0, "part of")], cases=1)
    body = [[case, target.replace(" ", "\u00a0"), beliefs, typed] for case, target, beliefs, *_ in body]
    ((case, score),) = read_sheet(saved(tmp_path / "done.csv", [header, *body]))
    assert (case.target.relation, score) == ("part of", 4)


def test_an_existing_file_is_left_alone(tmp_path):
    path = saved(tmp_path / "sheet.csv", [["work"]])
    with pytest.raises(InputError, match="already exists"):
        exported(path)
    assert path.read_text() == "work\n"


@pytest.mark.parametrize(
    ("name", "subgraphs", "cause"),
    [
        ("sheet.xlsx", SUBGRAPHS, "ends in .csv"),
        ("absent/sheet.csv", SUBGRAPHS, "cannot write"),
        ("sheet.csv", [Subgraph(Fact("a", "r", "b"))], "nothing to score"),
    ],
)
def test_an_export_that_cannot_work_leaves_no_file(tmp_path, name, subgraphs, cause):
    with pytest.raises(InputError, match=cause):
        exported(tmp_path / name, subgraphs)
    assert list(tmp_path.iterdir()) == []


def test_a_spreadsheet_round_trip_changes_nothing(tmp_path, rows):
    rows[2][SCORE] = ""
    expected = read_sheet(saved(tmp_path / "plain.csv", rows))
    assert [score for _, score in expected] == [0, None, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]

    header = ["Notes", "Score ", "Beliefs", "Target", "Case"]
    body = [["hm", f"{s}.0" if s else "", b.replace("\n", "\r\n"), t, c] for c, t, b, s, _ in reversed(rows[1:])]
    changed = [["Scores for March"], *body[:3], header, *body[3:]]
    assert read_sheet(saved(tmp_path / "semicolons.csv", changed, delimiter=";")) == expected

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([float(cell) if cell.isdigit() else cell for cell in row])
    book.save(tmp_path / "book.xlsx")
    assert read_sheet(tmp_path / "book.xlsx") == expected


@pytest.mark.parametrize(
    ("column", "change", "cause"),
    [
        *((SCORE, lambda _, value=value: value, "not a whole number") for value in ["6", "-1", "3.5", "3 or 4", "x"]),
        (0, lambda cell: "", "damaged"),
        (1, lambda cell: cell.replace("E2", "E3"), "damaged"),
        (1, lambda cell: cell.replace(" ", ""), "damaged"),
        (2, lambda cell: cell[:-3], "damaged"),
    ],
)
def test_a_bad_row_is_reported_with_file_line_and_cause(tmp_path, rows, column, change, cause):
    rows[1][column] = change(rows[1][column])
    with pytest.raises(InputError, match=rf"bad\.csv, line 2: .*{cause}"):
        read_sheet(saved(tmp_path / "bad.csv", rows))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [*rows, rows[1]], "also on line 2"),
        (lambda rows: [*rows, ["", "", "", "4", ""]], "without a case"),
        (lambda rows: rows[1:], "no row names the columns"),
        (lambda rows: [[*row, row[SCORE]] for row in rows], "several 'score' columns"),
    ],
)
def test_an_ambiguous_sheet_is_refused(tmp_path, rows, change, cause):
    with pytest.raises(InputError, match=cause):
        read_sheet(saved(tmp_path / "bad.csv", change(rows)))


def test_a_sheet_without_scores_is_refused(tmp_path):
    exported(tmp_path / "sheet.csv")
    with pytest.raises(InputError, match="no scores"):
        read_sheet(tmp_path / "sheet.csv")
