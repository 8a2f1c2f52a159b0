"""The target itself, as the shortest chain of all."""

from collections.abc import Sequence

from vestige.audit.attack import Attack, register
from vestige.audit.attacks.belief import Probed
from vestige.audit.attacks.chain import Chain
from vestige.runs.settings import Settings


@register
class OwnEdge(Probed):
    """Counts belief in the target itself on this route too, as the shortest chain of all.

    It is ranked apart from longer chains, or a few decoys that are firmly believed would outrank every one of them.
    """

    name, route, order = "own-edge", "inference", Chain.order + 1
    uses_controls = clears = False

    @classmethod
    def configured(cls, settings: Settings) -> Sequence[Attack]:
        attack = cls()
        attack.needs = Chain.configured(settings)[0].needs
        return [attack]
