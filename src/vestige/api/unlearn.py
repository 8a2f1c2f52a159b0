"""`vestige.unlearn`."""

import os

from vestige.api.run import Run, reported
from vestige.data.loading import FactSource
from vestige.models.sources import ModelSource
from vestige.reporting.guarded_tools import write_guarded_tools
from vestige.runs.config import ConfigSource, Loss, load_config
from vestige.runs.default_folder import with_out
from vestige.runs.folder import RunFolder
from vestige.stores.entries import ToolSource, load_tools
from vestige.unlearning.pipeline import run_unlearning


def unlearn(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    graph: FactSource | None = None,
    retain: FactSource | None = None,
    tools: ToolSource | None = None,
    system: str | os.PathLike[str] | None = None,
    method: "Loss | None" = None,
    deep: bool | None = None,
    previous: str | os.PathLike[str] | None = None,
    dry_run: bool | None = None,
    texts: str | os.PathLike[str] | None = None,
    evaluation: FactSource | None = None,
    config: ConfigSource = None,
) -> Run:
    """Train a copy of `model` away from the targets in `forget`, save it as `out`/model, and audit it against `model`.

    It trains, attacks, and trains on what the attacks found. That includes the fewest other facts that break every
    chain to a target, unless `deep` is False. A `method` trains once instead, unless `deep` is True. The facts in
    `retain` are held in place. With `dry_run`, nothing is trained or written, and `summary.training` is the plan.

    With `tools`, a second stage then trains the model, as an agent, not to fetch the targets. A tools file is
    also written out behind the guard, as `out`/guarded-tools.toml. `system`, `previous`, `texts` and `evaluation` are
    as for `audit`.

    >>> plan = vestige.unlearn(model, [("Munich", "country", "Germany")], deep=False, dry_run=True).summary.training
    >>> plan.method, plan.facts
    ('level', 1)
    """
    files = {"forget": forget, "graph": graph, "retain": retain, "tools": tools, "system": system, "previous": previous}
    files |= {"texts": texts, "evaluation": evaluation}
    given = load_config(config, model=model, out=out, method=method, deep=deep, dry_run=dry_run, **files)
    given = with_out(given, "unlearn")
    summary, folder = run_unlearning(given), RunFolder(given.out or ".")
    if isinstance(given.tools, str | os.PathLike) and not summary.dry_run:
        write_guarded_tools(folder, load_tools(given.tools))
    return reported(folder.path, summary)
