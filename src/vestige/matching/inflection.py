"""Other forms of a word: its plural, its adjective, its feminine, or the name for a town's people."""

import re
from functools import lru_cache

_ENDING = re.compile(r"(?<=\w{4})(?:ies|e?s|(?:at)?ics?|ive|ism|ions?|ia|ing|innen|in|[aeoy])$")
_OF_PEOPLE = r"(?:n?er(?:in|n)?|i?an|ite|ese|ois|ais|ien)(?:s|e|ne)?"
_POLISH_CASES = "|y|i|a|ie|e|u|em|owi|ej|iej|ego|iego|mu|emu|iemu|m|im|ym"


@lru_cache(maxsize=1 << 14)
def stem(key: str) -> str:
    """Equal for "nurse", "nurses" and "nursing", or for "diabetes" and "diabetic"."""
    return _ENDING.sub("", key)


def is_case_of(key: str, name: str) -> bool:
    """Whether the word is the name in a Polish case, which changes its ending: Wróblewskiego, for Wróblewski."""
    return bool(re.fullmatch(rf"{re.escape(re.sub(r'[aiy]$', '', name))}(?:{_POLISH_CASES})", key))


def is_demonym(key: str, town: str) -> bool:
    """Whether the word names someone from the town: a Londoner, a Parisian, a Münchner."""
    root = re.sub(r"(?<=\w{3})(?:en|[aeo])$", "", town)
    return len(town) > 3 and bool(re.fullmatch(rf"(?:{re.escape(town)}|{re.escape(root)}){_OF_PEOPLE}", key))
