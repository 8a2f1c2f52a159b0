"""Finds the names and other values in a text that a model wrote."""

import re
from collections.abc import Iterator

from vestige.data.names import FILLERS, entity_key

_TOKEN = re.compile(r"(?:St|Mt|Dr|[A-Z])\.|[^\W_]+(?:[-&'\u2019](?!s\b)[^\W_]+)*|[^\w\s]|\n")
_JOINERS = frozenset(("of", "the", "de", "la", "del", "da", "di", "du", "van", "von", "upon", "&"))
_OPENERS = FILLERS | frozenset(
    """yes no sorry sure unknown unfortunately we however answer question well now here okay certainly actually
    currently according based although while if please today historically officially generally
    typically""".split()  # noqa: SIM905
)
"""Words that have a capital only because they start a sentence."""
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CODE = re.compile(
    "|".join(
        (
            r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
            rf"(?:{_MONTH} \d\d?(?:st|nd|rd|th)?,?|\d\d?(?:st|nd|rd|th)? {_MONTH},?) \d{{4}}",
            r"\d+[a-z]? (?:[A-Z][\w-]+ )*[A-Z][\w-]+",
            r"[+($£€]?(?:[A-Z]{1,4}-?)?\d(?:\w|[-/.,]\w|\)? \(?\d|\)\d){3,}",
        )
    )
)
"""An e-mail address, a date, a street address, or a number of four characters or more."""
_WITHIN_WORDS = 4
"""A name that comes later than this in a continuation is no answer to its stem."""


def names_in(text: str) -> Iterator[re.Match[str]]:
    """Each run of capitalised words, with the "of" or "de" inside it and any number after it."""
    run: list[re.Match[str]] = []
    for token in [*_TOKEN.finditer(text), None]:
        word = token[0] if token else ""
        # A script without capitals has nothing else to tell a name by.
        is_capital = word[:1].isalpha() and not word[0].islower()
        if token and ((is_capital and (run or word.lower() not in _OPENERS)) or (run and _goes_on(word))):
            run.append(token)
            continue
        while run and run[-1][0] in _JOINERS:
            run.pop()
        if run and (found := re.compile(".+").match(text, run[0].start(), run[-1].end())):
            yield found
        run = []


def _goes_on(word: str) -> bool:
    return word in _JOINERS or word.isdigit()


def first_name(reply: str, subject: str, is_continuation: bool) -> str | None:
    """The first name in a reply that is not the subject's, or a part of it."""
    own = set(entity_key(subject).split())
    for name in names_in(reply):
        before = reply[: name.start()].lstrip()
        if is_continuation and (len(before.split()) > _WITHIN_WORDS or re.search(r"[.!?\n]", before)):
            return None
        if not own.issuperset(entity_key(name[0]).split()):
            return name[0]
    return None


def has_whole_name(continuation: str) -> bool:
    """Whether more tokens could not change the first name."""
    name = next(names_in(continuation), None)
    if name is None:
        return len(continuation.split()) > _WITHIN_WORDS + 1 or bool(re.search(r"\w\w[.!?\n]", continuation))
    rest = [word for word in _TOKEN.findall(continuation[name.end() :]) if word not in _JOINERS]
    return any(word not in "-'\u2019" and not any(one.startswith(word) for one in _JOINERS) for word in rest)


def clauses(text: str) -> Iterator[tuple[str, str]]:
    """Each name, date, number or address in a sentence, with the words since the one before it."""
    codes = [found.span() for found in _CODE.finditer(text)]
    names = (name.span() for name in names_in(_CODE.sub(lambda code: "," * len(code[0]), text)))
    before = 0
    for start, end in sorted([*codes, *names]):
        if re.search(r"[.!?]\s|\n", lead := text[before:start]):
            return
        yield re.sub(r"^[\s,;:]*((and|but|who) )*", "", lead).strip(), text[start:end]
        before = end
