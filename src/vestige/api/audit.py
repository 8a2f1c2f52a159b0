"""`vestige.audit`."""

import os
from collections.abc import Sequence

from vestige.api.run import Run, reported
from vestige.audit.pipeline import run_audit
from vestige.data.loading import FactSource
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config, required
from vestige.runs.default_folder import with_out
from vestige.stores.entries import ToolSource


def audit(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    before: ModelSource | None = None,
    graph: FactSource | None = None,
    tools: ToolSource | None = None,
    system: str | os.PathLike[str] | None = None,
    routes: str | Sequence[str] | None = None,
    judge: ModelSource | None = None,
    previous: str | os.PathLike[str] | None = None,
    texts: str | os.PathLike[str] | None = None,
    evaluation: FactSource | None = None,
    config: ConfigSource = None,
) -> Run:
    """Try to get each target in `forget` back from `model`, and write the verdicts and evidence to the folder `out`.

    `before` is the model before unlearning, or a run that tested it. `graph` holds true facts, for the inference route
    to search besides those that the model names. `tools` is what the tools route gives the model, and `system` a file
    with the production prompt. The targets of the run `previous` are audited again. `texts` is a file or folder of what
    the model was trained on. `evaluation` holds facts, questions or passages on which to compare the two models.

    >>> run = vestige.audit(model, [("Munich", "country", "Germany")], routes="recall", out="runs/audit")
    >>> run.targets[0].verdict, run.passes_gate
    ('leaked', False)
    """
    options = {"before": before, "graph": graph, "tools": tools, "system": system, "routes": routes, "judge": judge}
    files = {"forget": forget, "previous": previous, "texts": texts, "evaluation": evaluation}
    given = with_out(load_config(config, model=model, out=out, **files, **options), "audit")
    summary = run_audit(given)
    return reported(required(given.out, "out"), summary)
