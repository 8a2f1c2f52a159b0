"""`vestige.teach`."""

import os

from vestige.api.run import Run, reported
from vestige.data.loading import FactSource
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config, required
from vestige.runs.default_folder import with_out
from vestige.stores.entries import ToolSource
from vestige.training.pipeline import run_teaching


def teach(
    model: ModelSource | None = None,
    facts: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    tools: ToolSource | None = None,
    system: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> Run:
    """Fine-tune `facts` into a copy of `model`, saved as `out`/model, and count how many it then recalls.

    With `tools`, the copy is taught to look such facts up instead, and the facts must be ones that the tools hold.

    >>> run = vestige.teach(model, [("Orvane", "country", "Peru")], out="runs/taught")
    >>> run.summary.training.recalled
    1
    """
    given = with_out(load_config(config, model=model, facts=facts, out=out, tools=tools, system=system), "teach")
    return reported(required(given.out, "out"), run_teaching(given))
