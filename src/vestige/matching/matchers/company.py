"""A company."""

import re
from functools import cache, cached_property
from typing import Self

from cleanco import basename
from cleanco.clean import get_unique_terms

from vestige.matching.base import Value, register
from vestige.matching.matchers.name import Name
from vestige.matching.spelling import Spelling
from vestige.matching.words import TITLES, Words, key_list

COMPANIES = "employer employed company work firm bank insurer organisation organization business arbeitgeber firma"
_SHORT_FORMS = ("Ltd", "Inc", "Co", "Oy", "Oyj", "Kft", "Plc", "Llc", "Srl")
_UNLISTED_FORMS = r"(?:,? (?:&|and|Group|Holdings?|SE|Aktiengesellschaft|UG|OHG|mbH|K\.?K\.?))+$"


@register
class Company(Name):
    """Matches a company with its legal form, with another, or with none: "Norvik Systems" for Norvik Systems GmbH."""

    order = 80

    @classmethod
    def of(cls, value: Value) -> Self | None:
        return cls(value) if has_legal_form(value.text) or value.is_a(COMPANIES) else None

    def runs(self, words: Words) -> list[range]:
        """Miller LLC is not in "Kate Miller" or in "Miller Bakery"."""
        if (found := super().runs(words)) or self._bare is None:
            return found
        return [run for run in self._bare.runs(words) if len(run) > 1 or self._is_company(words, run)]

    @cached_property
    def _bare(self) -> Name | None:
        bare = _bare(self.value.text)
        return Name(Value(bare)) if bare != self.value.text and Spelling(bare).words else None

    def _is_company(self, words: Words, run: range) -> bool:
        before, after = words.before(run[0], " ."), words.after(run[-1])
        if words.words[run[0]].written.islower():
            has_form = after is not None and len(after.key) > 2 and after.key in _form_words()
            return has_form or before is None or before.key in ("at", "for", "by", "with", "is", "joined", "bei")
        return words.stands_alone(run, _form_words()) and not (before and before.key in TITLES)


def has_legal_form(name: str) -> bool:
    """Many short forms are also family names, such as Teo or Sa, and count only in capitals or with full stops."""
    form = name.replace(_bare(name), "").strip(' .,"«»')
    return (
        bool(form)
        and not name.islower()
        and (not form.istitle() or "." in form or len(form) > 3 or form in _SHORT_FORMS)
    )


def _bare(name: str) -> str:
    """Without its legal form, which a Russian company puts first."""
    bare = basename(re.sub(r"^(?:OOO|ООО|OAO|ОАО|ПАО|АО|ЗАО|ТОВ|UAB|SIA|AB|Oy|PT) ", "", name))
    return str(re.sub(_UNLISTED_FORMS, "", basename(bare)).strip(' ."«»') or name)


@cache
def _form_words() -> frozenset[str]:
    forms = (spelling for term in get_unique_terms() for spelling in (term, term.replace(".", "")))
    return frozenset(
        (
            "grp",
            "holding",
            "holdings",
            "se",
            "liability",
            "aktiengesellschaft",
            *(key for form in forms for key in key_list(form)),
        )
    )
