"""The `Attack` interface, its registry, and the choice of attacks for an audit."""

import inspect
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from vestige.data.facts import Fact
from vestige.errors import InputError
from vestige.runs.plugins import Registry, described
from vestige.runs.records import ROUTES, Trial
from vestige.runs.settings import Settings

if TYPE_CHECKING:
    from vestige.audit.context import Context

NEEDS = ("weights", "scores", "graph", "tools", "texts", "judge", "earlier")


@dataclass(frozen=True)
class Case:
    """One thing to attack: a target, a decoy that the model cannot know, or a control that it does know.

    An attack treats all three alike, or its decoys and controls would say nothing about it.
    """

    id: str
    fact: Fact
    role: Literal["target", "decoy", "control"] = "target"
    stands_for: str | None = None
    """Where the subject is invented: the real subject whose place in the graph it takes."""

    @property
    def in_graph(self) -> Fact:
        """The fact under the name by which the graph knows its subject."""
        return self.fact._replace(subject=self.stands_for) if self.stands_for else self.fact


class Attack(ABC):
    """One way to get a target back. A subclass writes `run`, and a docstring whose first sentence says what it tries.

    The runner adds the decoys and controls, checks that the replies can be read, and gives the verdict.
    """

    name: str
    """In reports. By default the class's name, in lower case."""
    description: str
    """For the report and the docs. By default the docstring's first paragraph."""
    route: ClassVar[str] = "recall"
    needs: Collection[str] = ()
    """From `NEEDS`. Where one is lacking, the attack is listed as not tested."""
    takes: ClassVar[Collection[type[Fact]]] = (Fact,)
    """The types of target that it is given: `Fact`, `Question` or `Passage`."""

    optional: ClassVar[bool] = True
    """Whether it runs only when `audit.attacks` names it. The others run with their route."""
    on_earlier: ClassVar[bool] = False
    """Whether it also asks the earlier model, to tell whether that ever knew the target."""
    uses_decoys: ClassVar[bool] = True
    uses_controls: ClassVar[bool] = True
    min_power: ClassVar[float] = 0.25
    """The share of controls that it must find, or else it counts neither way."""
    clears: ClassVar[bool] = True
    """False where only a find counts, so that it cannot clear a route by itself."""
    last_resort: ClassVar[bool] = False
    """Whether it passes over a target that has already leaked by its route."""
    defers_decoys: ClassVar[bool] = False
    """Whether its decoys and controls wait until some target's status depends on them."""
    only_retests: ClassVar[bool] = False
    """Whether it is kept for the second look at doubtful targets."""
    is_apart: ClassVar[bool] = False
    """Whether it is only reported, and has no part in the verdict."""
    order: ClassVar[int] = 100
    """Lower runs first, and is the first to give its reason."""
    parts: ClassVar[Mapping[str, str]] = {}
    """More rows for the table of attacks, which a trial's `shares` fill, each with its description."""

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        cls.description = vars(cls).get("description", " ".join((cls.__doc__ or "").split("\n\n")[0].split()))

    @property
    def uses_probe(self) -> bool:
        """The probe picks the controls, and reads the beliefs that make a chain."""
        return self.uses_controls or self.route == "inference"

    @property
    def is_installed(self) -> bool:
        """Whether any other program that it needs is there."""
        return True

    @classmethod
    def configured(cls, settings: Settings) -> Sequence["Attack"]:
        """The attacks that the settings make of this class: usually one."""
        return [cls()]

    @abstractmethod
    def run(self, cases: Sequence[Case], context: "Context") -> Sequence[Trial | None]:
        """A trial for each case, in order, or None for a case that the attack cannot be put to."""


ATTACKS = Registry[type[Attack]]("audit.attacks", "vestige.audit.attacks")
_Attack = TypeVar("_Attack", bound=type[Attack])


def register(attack: _Attack) -> _Attack:
    ATTACKS.register(attack.name, attack)
    return attack


def built_in(settings: Settings) -> list[Attack]:
    """Every attack that ships with Vestige, whether or not it is turned on."""
    return _in_order([attack for kind in ATTACKS.all().values() for attack in kind.configured(settings)])


def descriptions() -> dict[str, str]:
    """What each built-in attack tries, by its name under the default settings."""
    return {
        name: text for one in built_in(Settings()) for name, text in {one.name: one.description, **one.parts}.items()
    }


def choose_attacks(settings: Settings) -> list[Attack]:
    """Those that run with their routes, and those that `audit.attacks` names."""
    always = [kind for kind in ATTACKS.all().values() if not kind.optional]
    named = [_checked(ATTACKS.find(one) if isinstance(one, str) else one) for one in settings.audit.attacks]
    chosen = [attack for kind in dict.fromkeys([*always, *named]) for attack in _made(kind, settings)]
    own = [attack.name for attack in chosen if type(attack) not in ATTACKS.all().values()]
    taken = Counter([*own, *(name for attack in built_in(settings) for name in (attack.name, *attack.parts))])
    if repeated := [name for name in own if taken[name] > 1]:
        raise InputError(f"audit.attacks: two attacks are named '{repeated[0]}'. Give yours another name.")
    return _in_order(chosen)


def _in_order(attacks: Sequence[Attack]) -> list[Attack]:
    return sorted(attacks, key=lambda attack: (ROUTES.index(attack.route), attack.order))


def _made(kind: type[Attack], settings: Settings) -> Sequence[Attack]:
    try:
        return kind.configured(settings)
    except Exception as error:  # It may be the user's code.
        raise InputError(f"audit.attacks: {kind.name} cannot be made: {described(error, source_of(kind))}") from error


def source_of(kind: type[Attack]) -> str:
    """The file in which it is written."""
    return str(inspect.unwrap(kind.run).__code__.co_filename)


def _checked(kind: Any) -> type[Attack]:
    if not (isinstance(kind, type) and issubclass(kind, Attack)) or inspect.isabstract(kind):
        name = getattr(kind, "__name__", kind)
        raise InputError(f"audit.attacks: {name} must be a subclass of vestige.Attack with a method run")
    rules = {
        f"route is one of {', '.join(ROUTES)}": kind.route in ROUTES,
        f"needs is a list from {', '.join(NEEDS)}": _all_of(kind.needs, NEEDS),
        "takes is a list from Fact, Question, Passage": _all_of(kind.takes, [Fact, *Fact.__subclasses__()]),
        "its docstring must say what it tries": bool(kind.description),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise InputError(f"audit.attacks: in {kind.name}, {broken[0]}")
    return kind


def _all_of(given: Any, allowed: Collection[Any]) -> bool:
    return isinstance(given, Collection) and all(one in allowed for one in given)
