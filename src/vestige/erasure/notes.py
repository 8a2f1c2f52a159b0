"""What a document that names a person seems to say of them. It goes by patterns, so all of it is for review."""

import re
from collections.abc import Iterator

from vestige.data.mentions import names_in
from vestige.matching.base import matcher_for
from vestige.matching.matchers.date import days_of
from vestige.matching.matchers.person import is_given_name
from vestige.matching.matchers.phone import Phone
from vestige.matching.subjects import Subject
from vestige.matching.transcripts import has_a_name_field
from vestige.matching.words import Words
from vestige.stores.triples import LONGEST_VALUE

_ABOUT_ONE = 4000
"""In characters. Of a longer document, only the paragraphs that name the person are read."""
_SENTENCE = re.compile(r"(?<=[\w)]{3}[.!?])\s+|(?<=\d[.!?])\s+(?=[A-Z])|;\s+|\s*\n\s*")
_GOES_ON = re.compile(r"(?i)(?:s?he|his|her)\b")
_OF_A_COMPANY = re.compile(
    r"(?i)(?:support|info|help\w*|no-?reply|sales|admin|service|billing|contact|privacy|office)@"
)
_CALLS = re.compile(r"(?i)phone|\btel|mobil|\bcell|\bcall|\bring|\breach|number|\bfax|whatsapp|handy")
_NAME = r"[A-Z][\w'-]+(?: [A-Z][\w'-]+)*"
_DATE = r"\d{1,4}[./-]\d\d?[./-]\d{1,4}|\d\d?\w*\.? \w+,? \d{4}|\w+ \d\d?\w*,? \d{4}"
_REST = r"(?:an? |the )?(.+?)(?=[,(]| (?:and|so|but|since|which|because|last|in \d)\b|\W*$)"
_VALUES = {
    "email": r"([\w.+-]+@[\w-]+(?:\.[\w-]+)+)",
    "iban": r"\b([A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?)\b",
    "date of birth": rf"(?i)\b(?:born|birth\w*|dob|geb\w*)\b.{{0,20}}?\b({_DATE})",
    "address": rf"\b(\d+[a-z]? {_NAME} (?:Street|St|Road|Rd|Avenue|Ave|Lane|Drive|Close|Way|Court|Place|Square))\b",
    "town": rf"\b(?:lives?|living|moved|moving|relocated) (?:in|to) ({_NAME})",
    "employer": rf"\b(?:works?|working|employed) (?:at|for|by) ({_NAME})",
    "spouse": rf"\b(?:married to|wife|husband),? ({_NAME})",
    "health": rf"(?i)\b(?:diagnos\w+(?: with| of|:)|suffer\w+ from|treat\w+ for|recovering from|condition:) {_REST}",
    "allergy": rf"(?i)\ballerg(?:ic to|y to|(?:y|ies):) {_REST}",
    "medication": rf"(?i)\b(?:prescribed|medication:) {_REST}",
}
_PHONE = re.compile(r"(?<![\w-])[+(]*\d[\d ()./-]{5,}\d\b")
_HEALTH = re.compile(
    r"(?i)\b(?:\w+(?:itis|osis|a?emia|therapy|ectomy)|health|medic\w+|diabet\w+|cancer|tumou?r|asthma\w*|epilep\w+|hiv"
    r"|pregnan\w+|depress\w+|anxiety|dementia|disease|disorder|syndrome|disab\w+|wheelchair|surgery|hospital\w*|stroke"
    r"|allerg\w+|insulin|dialysis|migraines?|autis\w+|adhd|bipolar|illness|sick|injur\w+|blind|deaf|c[oe]+liac|pacemaker)\b"
)
_LEAD = re.compile(r"(?i).*\b(?:has|have|had|is|am|was|takes?|uses?|needs?) (?:an? |on |been )?")


def said_of(subject: Subject, text: str) -> Iterator[tuple[str, str]]:
    """Each relation and value."""
    if len(text) > _ABOUT_ONE:
        text = "\n".join(part for part in re.split(r"\n\s*\n", text) if subject.spans(Words(part)))
    is_anothers, of_another = has_a_name_field(text, besides=subject.keys), False
    for sentence in _SENTENCE.split(text):
        is_named = bool(subject.spans(Words(sentence)))
        of_another = not is_named and (_names_a_person(sentence) or (of_another and bool(_GOES_ON.match(sentence))))
        if is_named or not (of_another or is_anothers):
            yield from ((relation, value) for relation, value in _values(sentence) if len(value) <= LONGEST_VALUE)


def _names_a_person(sentence: str) -> bool:
    """As the one whom it is about, and so near its start."""
    names = (Words(name[0]).words for name in names_in(sentence) if name.start() < len(sentence) / 3)
    return any(len(words) > 1 and any(map(is_given_name, words[:-1])) for words in names)


def _values(sentence: str) -> Iterator[tuple[str, str]]:
    found = [(relation, value) for relation, pattern in _VALUES.items() for value in re.findall(pattern, sentence)]
    yield from ((relation, value) for relation, value in found if not _OF_A_COMPANY.match(value))
    hint = "phone" if _CALLS.search(sentence) else ""
    for number in _PHONE.findall(sentence):
        is_part = any(number in value for _, value in found) or days_of(number[:10])
        if not is_part and isinstance(matcher_for(number, hint), Phone):
            yield "phone", number
    if (word := _HEALTH.search(sentence)) and {"health", "allergy", "medication"}.isdisjoint(dict(found)):
        lead = _LEAD.match(sentence, 0, word.start())
        start = lead.end() if lead else sentence.rfind(":", 0, word.end() + 8) + 1
        if rest := re.match(_REST, sentence[start:].strip()):
            yield "health", rest[1] if _HEALTH.search(rest[1]) or start > word.start() else word[0]
