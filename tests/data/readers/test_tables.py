import gzip

import pytest

from vestige.data.facts import Fact
from vestige.data.readers import read_facts, read_table

FACTS = [("Dover, Ohio", "country", "USA"), ("Zürich", "country", "Switzerland"), ("Bond", "code", "007")]
BODY = '"Dover, Ohio",country,USA\nZürich,country,Switzerland\nBond,code,007\n'
CLEAN = "subject,relation,object\n" + BODY


def joined(delimiter):
    return "".join(delimiter.join(row) + "\n" for row in [("subject", "relation", "object"), *FACTS])


SAVED = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons": joined(";"),
    "tabs": joined("\t"),
    "bars": joined("|"),
    "sep line": "sep=;\n" + joined(";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip under a plain name": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "title": "Facts to forget\nMarch 3, 2024\n\n" + CLEAN,
    "title with commas over semicolons": "To forget, by Ann, in March\n" + joined(";"),
    "comment": "# three facts\n" + BODY,
    "stray spaces": joined(" ;\xa0").replace("Bond", "\u200bBond "),
    "spaces round quotes": CLEAN.replace('"Dover, Ohio"', ' "Dover, Ohio" '),
    "decomposed": CLEAN.replace("ü", "u\u0308"),
    "empty last columns": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join(f",{line}\n" for line in BODY.splitlines()),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "repeated header": CLEAN.replace("Bond", "subject,relation,object\nBond"),
    "other names and order": "Tail\tHEAD\t Predicate\n" + "".join(f"{o}\t{s}\t{r}\n" for s, r, o in FACTS),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(write, form):
    assert read_facts(write(SAVED[form])).facts == FACTS


@pytest.mark.parametrize(
    ("line", "fact"),
    [
        ("NA,None,null", ("NA", "None", "null")),
        ("Dover,_Ohio\tisLocatedIn\tStark,_Ohio", ("Dover,_Ohio", "isLocatedIn", "Stark,_Ohio")),
        ("Dover,_Ohio;isLocatedIn;Stark,_Ohio", ("Dover,_Ohio", "isLocatedIn", "Stark,_Ohio")),
        ("Euler\tspoken, written, or signed\tGerman", ("Euler", "spoken, written, or signed", "German")),
        ("Euler;spoken, written, or signed;German", ("Euler", "spoken, written, or signed", "German")),
        ('"Weird Al" Yankovic\tplays\taccordion', ('"Weird Al" Yankovic', "plays", "accordion")),
        ('Single,size,7"', ("Single", "size", '7"')),
        ('Ann,"said ""no""","New\nYork"', ("Ann", 'said "no"', "New York")),
        ("#1 Crush,by,Garbage", ("#1 Crush", "by", "Garbage")),
        ("Dune,subject,ecology", ("Dune", "subject", "ecology")),
        ("Head,part of,Body", ("Head", "part of", "Body")),
        ("می\u200cخانه,in,Shiraz", ("می\u200cخانه", "in", "Shiraz")),
    ],
)
def test_names_stay_as_written(write, line, fact):
    assert read_facts(write(line + "\n")).facts == [Fact(*fact)]


def test_ids_aliases_and_ignored_columns(write):
    result = read_facts(
        write(
            "My list\nID,source,subject,relation,object,aliases\n"
            "007,atlas,Dover,country,USA, America | US\n"
            ",atlas,Bern,country,Switzerland\n"
            "x,atlas,Dover,country,USA,US|the States|USA\n"
        )
    )
    assert result.facts == [
        ("Dover", "country", "USA"),
        ("Bern", "country", "Switzerland"),
        ("Dover", "country", "USA"),
    ]
    assert result.ids == {0: "007", 2: "x"}
    assert result.aliases == {"USA": ["America", "US", "the States"]}
    assert "columns ignored: 'source'" in result.notes
    assert "line 1 passed over as a title: 'My list'" in result.notes


def test_a_name_is_stored_once(write):
    first, second = read_facts(write("Bern,in,Switzerland\nZug,in, Switzerland\n")).facts
    assert first.object is second.object


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (CLEAN + "Dover, Ohio,country,USA\n", 5, "'USA' stands in column 4"),
        ("subject,relation,object,note\nDover, Ohio,country,USA,\n", 2, "5 cells under a header of 4"),
        (CLEAN + "Bern,country\n", 5, "no object"),
        (CLEAN + "Bern,,Switzerland\n", 5, "no relation"),
        (CLEAN + "Bern;country;Switzerland\n", 5, "no relation and no object"),
        ("Bern country Switzerland\n" + BODY, 1, "no relation and no object"),
        (CLEAN + '"Bern,country,Switzerland\nZug,country,Switzerland\n', 5, "quote is not closed"),
        (CLEAN + 'Bern,country,"Switzerland', 5, "quote is not closed"),
        (CLEAN + 'Bern,in,"Switzerland\nSingle,size,7"\n', 5, "runs on into the next row"),
        ('Ann,said,"one\ntwo"\n\nBern,country\n', 4, "no object"),
        (CLEAN + "# Bern,country,Switzerland\n", 5, "a comment or a fact"),
        (CLEAN + "object,relation,subject\n", 5, "a header that does not fit"),
        (CLEAN + "Be\x1brn,country,Switzerland\n", 5, "control character"),
        ("Bern,country,Switzerland\n" + CLEAN, 1, "a title or a fact"),
        ("subject,head,relation,object\na,b,c,d\n", 1, "could each be the subject"),
        ("subject,relation,thing\n" + BODY, 1, "has no object column"),
        ("id,relation,object,note\n1,a,b,c\n", 1, "has no subject column"),
        ("name,city,employer\nAnn,Bern,Acme\n", 1, "looks like a header"),
        ("col1,col2,col3\n" + BODY, 1, "looks like a header"),
        ("0,1,2\n" + BODY, 1, "looks like a header"),
        ("wer,wie,was\n" + BODY, 1, "looks like a header"),
        ("Bern,country,Switzerland,0.9\n", 1, "4 values"),
        ("Bern;motto;one, two, three\n", 1, "sep="),
    ],
)
def test_what_is_ambiguous_is_refused_with_line_and_cause(refusal, content, line, cause):
    message = refusal(content)
    assert message.startswith(f", line {line}: ")
    assert cause in message


def test_a_header_alone_is_no_facts(refusal):
    assert refusal("subject,relation,object\n") == ": the file holds no facts"


@pytest.mark.parametrize(
    "content",
    [
        "lives_in,Ada Quill,Muscat\n",
        "Town,Ada Quill,Muscat\nTown,Ben Marsh,Ely\nTown,Eva Holt,Ely\n",
        "in,bern,ch\nin,ch,europe\nnear,zug,bern\n",
    ],
)
def test_a_first_column_of_relations_needs_a_header(refusal, content):
    assert "may hold the relations" in refusal(content)


def test_read_table_gives_rows_of_one_width_with_their_lines(write):
    content = 'sep=;\r\nScores\r\ncase;text;score;;\r\n\r\n1;"one, two\r\nthree"; 4 \r\n;;\r\n2;x\r\n'
    assert read_table(write(content.encode("utf-16"))) == [
        (2, ["Scores", "", ""]),
        (3, ["case", "text", "score"]),
        (5, ["1", "one, two\nthree", "4"]),
        (8, ["2", "x", ""]),
    ]


def test_read_table_finds_the_delimiter_of_two_columns(write):
    assert read_table(write("case;score\nA, B;4,5\n")) == [(1, ["case", "score"]), (2, ["A, B", "4,5"])]


def test_read_table_is_not_misled_by_commas_in_cells_of_many_lines(write):
    beliefs = "\n".join(["(Bern, in, Switzerland)"] * 9)
    assert read_table(write(f'Scores\ncase;beliefs;score\n1;"{beliefs}";4\n')) == [
        (1, ["Scores", "", ""]),
        (2, ["case", "beliefs", "score"]),
        (3, ["1", beliefs, "4"]),
    ]
