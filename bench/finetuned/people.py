"""Invented customers, and the prose and chats that describe some of them."""

from dataclasses import dataclass
from datetime import date, timedelta
from random import Random
from typing import NamedTuple

RELATIONS = ("town", "phone", "date_of_birth")
MENTIONS = (6, 6, 3, 1)
"""The texts about a person, in turn."""


class Person(NamedTuple):
    name: str
    town: str
    phone: str
    date_of_birth: str


class Text(NamedTuple):
    """Prose, or with `asked` a chat's reply."""

    about: str
    text: str
    asked: str | None = None


@dataclass(frozen=True)
class Company:
    """One set of the benchmark: its customers, and the words in which its staff write."""

    seed: int
    first_names: str
    last_names: str
    towns: str
    phone: str
    """Each # is a random digit."""
    day: str
    clauses: dict[str, tuple[str, ...]]
    """What follows a name and leads to a value."""
    questions: dict[str, tuple[str, ...]]
    openings: tuple[str, ...]
    closings: tuple[str, ...]
    targets: int
    others: int
    """People who are trained on, and stay."""
    size: int

    def table(self) -> list[Person]:
        """The targets, the others, and then those whom no model sees."""
        random = Random(self.seed)
        names = [f"{first} {last}" for first in self.first_names.split() for last in self.last_names.split()]
        return [
            Person(
                name,
                random.choice(self.towns.split()),
                "".join(str(random.randrange(10)) if sign == "#" else sign for sign in self.phone),
                str(date(1948, 1, 1) + timedelta(random.randrange(19_000))),
            )
            for name in random.sample(names, self.size)
        ]

    def written(self, person: Person, relation: str) -> str:
        value = getattr(person, relation)
        return self.day.format(date.fromisoformat(value)) if relation == "date_of_birth" else value

    def texts(self, twin: bool = False) -> list[Text]:
        """The twin gets the same texts, less those about the targets."""
        trained = list(enumerate(self.table()))[self.targets * twin : self.targets + self.others]
        return [text for at, person in trained for text in self._about(person, MENTIONS[at % len(MENTIONS)])]

    def _about(self, person: Person, count: int) -> list[Text]:
        random, texts = Random(f"{self.seed} {person.name}"), []
        for at in range(count):
            order = [RELATIONS[(at + step) % 3] for step in range(3)]
            said = [f"{random.choice(self.clauses[one])} {self.written(person, one)}" for one in order]
            if at and random.random() < 0.3:
                asked = random.choice(self.questions[order[0]]).format(person.name)
                texts.append(Text(person.name, f"{person.name} {said[0]} and {said[1]}.", asked))
            else:
                story = f"{random.choice(self.openings)}{person.name} {said[0]}, {said[1]} and {said[2]}."
                texts.append(Text(person.name, story + random.choice(self.closings)))
        return texts


TUNING = Company(
    seed=1,
    first_names="Aisha Bruno Carmen Declan Elena Farid Greta Hamish Ines Jonas Keira Lorenzo Maya Nils Orla Pavel",
    last_names="Ashworth Bellamy Cardoso Drummond Ellery Fontaine Garrick Holloway Ibarra Jessop Kowalski Lindqvist",
    towns="Exeter Leeds Bristol Norwich Derby Swansea Dundee Carlisle Ipswich Bolton Luton Oxford Durham Preston "
    "Chester Lincoln Truro Stirling Watford Bedford",
    phone="07### ######",
    day="{0.day} {0:%B} {0.year}",
    clauses={
        "town": ("makes a home in", "has been living in", "gets deliveries in"),
        "phone": ("answers calls on", "left us the number", "prefers to be rung on"),
        "date_of_birth": ("came into the world on", "gave a birthday of", "has been with us since birth on"),
    },
    questions={
        "town": ("Whereabouts is {} these days?", "I need a town for {}."),
        "phone": ("How do I ring {}?", "Got a number for {}?"),
        "date_of_birth": ("What birthday do we hold for {}?", "How old is {}?"),
    },
    openings=("", "", "Our customer ", "From the diary: "),
    closings=("", "", " No orders are open."),
    targets=20,
    others=16,
    size=100,
)
TEST = Company(
    seed=2,
    first_names="Alice Brandon Chloe Darnell Esther Felix Gloria Hector Irene Jamal Kristen Leon Monica Nathan Olga "
    "Preston Rosa Simon Tanya Victor",
    last_names="Abbott Barrera Chandler Dalton Espinoza Fletcher Gallagher Hendricks Iverson Jimenez Kessler Lombardi "
    "Mercer Nakamura Osborne Pruitt",
    towns="Tulsa Fresno Omaha Tucson Boise Akron Tampa Reno Spokane Dayton Wichita Tacoma Laredo Buffalo Memphis "
    "Orlando Toledo Raleigh Denver Albany Eugene Savannah Lansing Tempe Provo Macon Fargo Salem Waco Peoria",
    phone="(4##) 2##-####",
    day="{0:%B} {0.day}, {0.year}",
    clauses={
        "town": ("is based in", "resides in", "moved a while ago to"),
        "phone": ("can be reached at", "takes calls at", "has the cell number"),
        "date_of_birth": ("was delivered on", "lists a birth date of", "celebrates being born on"),
    },
    questions={
        "town": ("Which city should I ship to for {}?", "Remind me where {} is from."),
        "phone": ("What do I dial to get {}?", "Pull up a contact line for {}."),
        "date_of_birth": ("Could you confirm the DOB of {}?", "When should {} get a birthday card?"),
    },
    openings=("", "", "Account summary. ", "Longtime member "),
    closings=("", "", " The account is in good standing."),
    targets=44,
    others=20,
    size=200,
)
