"""Which columns or fields hold a person's name, going by their headings in many languages."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from anyascii import anyascii

from vestige.data.readers.columns import plain


def _key(heading: str) -> str:
    return plain(heading if re.search("[\u1100-\uffff]", heading) else anyascii(heading))


def _any_of(english: str, others: str) -> re.Pattern[str]:
    return re.compile("|".join([english, *map(_key, others.split())]))


_EITHER = _any_of("name", "nom nombre nome naam navn namn nimi nume név jméno meno ime isim имя όνομα nama 名前 이름")
"""Alone it is the whole name, and beside one part it is the other."""
_WHOLE = _any_of(
    "(full|customer|user|person|client|contact|patient|employee|member|display|company)name",
    """kundenname vollständigername nomcomplet nombrecompleto nomecompleto nominativo volledigenaam imięinazwisko
    adsoyad adısoyadı teljesnév фио піб ονοματεπώνυμο namalengkap họtên họvàtên 氏名 姓名 성명""",
)
_GIVEN = _any_of(
    ".*(first|given|fore)name|first|given|fname",
    """vorname prénom nombres primeironome voornaam fornavn förnamn etunimi prenume keresztnév imię křestníjméno
    eesnimi vardas vārds ad adı namadepan 名""",
)
_FAMILY = _any_of(
    ".*(last|family|sur)name|last|family|lname",
    """nachname familienname zuname nomdefamille apellido apellidos sobrenome apelido cognome cognoms achternaam
    efternavn etternavn efternamn sukunimi numedefamilie vezetéknév nazwisko příjmení priezvisko prezime priimek
    perekonnanimi pavardė uzvārds soyad soyadı soyisim фамилия прізвище επώνυμο namabelakang 姓 성""",
)
_ROLE = _any_of(
    "(data)?subjects?|(request[eo]r|applicant|customer|client|patient|person|employee|member)s?(name)?|names",
    "kunde kundin antragsteller demandeur solicitante cliente richiedente klant klient wnioskodawca müşteri",
)
_NOT_OWN = ("username", "companyname")


def name_columns(columns: Iterable[str]) -> list[str]:
    """The column that holds a row's name, or the two that do, the given name's first."""
    return list(_name_columns(tuple(columns)))


def heads_a_person(heading: str) -> bool:
    """Whether what stands under or beside it is a person's name or a part of one, if it is a name at all."""
    return any(pattern.fullmatch(_leaf(heading)) for pattern in (_EITHER, _WHOLE, _GIVEN, _FAMILY, _ROLE))


def whole_name(cells: Mapping[str, str], columns: Iterable[str]) -> str:
    """One of two columns may already hold both parts."""
    parts = [visible(cells[column]) for column in columns if column in cells]
    if len(parts) == 2 and (parts[0].endswith(f" {parts[1]}") or parts[1].startswith(f"{parts[0]} ")):
        return max(parts, key=len)
    return " ".join(parts)


def looks_like_a_name(text: str) -> bool:
    """Two to five words with no digit, of which the first and the last have capitals."""
    words = text.split()
    return 2 <= len(words) <= 5 and words[0][0].isupper() and words[-1][0].isupper() and not re.search(r"[\d@]", text)


def visible(text: str) -> str:
    """A pasted value may carry marks of direction, or soft hyphens."""
    text = " ".join(text.split())
    return text if text.isprintable() else "".join(filter(str.isprintable, text))


@lru_cache(maxsize=4096)
def _leaf(heading: str) -> str:
    """A field inside JSON is written `profile.name`."""
    return _key(heading.rstrip(".").rpartition(".")[2])


@lru_cache(maxsize=1024)
def _name_columns(columns: tuple[str, ...]) -> tuple[str, ...]:
    def headed(*patterns: re.Pattern[str]) -> list[str]:
        found = (column for column in columns if any(one.fullmatch(_leaf(column)) for one in patterns))
        return sorted(found, key=lambda column: (_leaf(column) in _NOT_OWN, column.count(".")))

    whole, parts = headed(_EITHER, _WHOLE)[:1], [sorted(headed(one), key=len)[:1] for one in (_GIVEN, _FAMILY)]
    if all(parts) and all(_leaf(one) in _NOT_OWN or one.count(".") > parts[0][0].count(".") for one in whole):
        return (*parts[0], *parts[1])
    if whole and _EITHER.fullmatch(_leaf(whole[0])) and any(parts) and not all(parts):
        return (*(parts[0] or whole), *(parts[1] or whole))
    return tuple(whole)
