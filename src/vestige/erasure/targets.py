"""The targets of a command that has no graph."""

from vestige.audit.previous import load_targets
from vestige.data.facts import FactFile
from vestige.data.loading import FactSource, load_world
from vestige.data.targets import make_targets
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret, make_secrets
from vestige.runs.config import make_wording
from vestige.runs.settings import Settings


def load_secrets(forget: FactSource, settings: Settings) -> tuple[FactFile, Wording, list[Secret]]:
    """For the commands that have no graph."""
    file, world = load_targets(forget), load_world()
    wording = make_wording(settings, world, file)
    return file, wording, make_secrets(make_targets(file), wording, sorted({fact.object for fact in world.facts}))
