"""Flags: rows of an adapter's A that give 1 at the last token of certain names, and 0 everywhere else.

What B adds there is then the same for all the names of a group, so what is learned on one holds for the others.
A plain adapter would have to learn each name by itself, and takes far longer.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vestige.models.local.model import LocalModel
from vestige.models.local.tree import Tokens
from vestige.runs.progress import bar
from vestige.training.activations import Activations
from vestige.training.aiming import aimed_layers, whitening
from vestige.training.places import Place, babble, mentions, rivals

_GAIN = 400.0
"""The length of A x over all the layers, in units of a layer's usual output."""
_SHALLOW = 7


class Flagged(NamedTuple):
    """The names that are to raise flags, and texts in which to find out what sets them apart."""

    groups: Sequence[Collection[str]]
    texts: Sequence[Tokens]
    others: Sequence[str]
    """Names that are to raise none."""


def shallow_blocks(model: LocalModel) -> int:
    """So many get no flag. They see little more than the last token of a name."""
    return len(model.engine.layers()) // _SHALLOW


@torch.no_grad()
def flag_rows(model: LocalModel, flagged: Flagged) -> dict[str, Tensor]:
    """By layer, a row for each group whose names are in the texts. They are found by ridge regression."""
    layers, found = aimed_layers(model.engine.network), dict[str, Tensor]()
    layers, groups = layers[shallow_blocks(model) :], _places(model, flagged)
    # A name in several groups would otherwise take as many times as long a step.
    counts = Counter(place for group in groups for place in group)
    gains = torch.tensor([_GAIN * fmean(1 / counts[place] for place in group) for group in groups[:-1]])
    activations = Activations(model, layers)
    seen = activations.at(groups)
    with bar(len(layers), "layers") as advance:
        for name in seen[0] if len(seen) > 1 else ():
            *named, spared = (group[name].rows(model.engine.network.device) for group in seen)
            means = torch.stack([normalize(rows).mean(0) for rows in named])
            rows = torch.cholesky_solve(means.T, whitening(torch.cat([*named, spared]))).T
            sizes = torch.stack([(at @ row).mean() for at, row in zip(named, rows, strict=True)])
            usual = torch.cat([size for group in seen[:-1] for size in group[name].outputs]).median()
            found[name] = (rows / sizes[:, None] * usual).cpu() * gains[:, None] / len(layers) ** 0.5
            advance(1)
    return found


def _places(model: LocalModel, flagged: Flagged) -> list[list[Place]]:
    """Those of each group, and last all the others."""
    groups, lead_ins = [set[Place]() for _ in flagged.groups], set[Place]()
    for tokens in map(tuple, flagged.texts):
        for group, names in zip(groups, flagged.groups, strict=True):
            spans = list(mentions(model, tokens, names))
            group.update(tokens[: span.stop] for span in spans)
            lead_ins.update(tokens[: span.start] for span in spans[:1])
    names, spared = [name for group in flagged.groups for name in group], set[Place]()
    for tokens in map(tuple, (*flagged.texts, *rivals(model, sorted(lead_ins), names, flagged.others), *babble(model))):
        ends = {span.stop for span in mentions(model, tokens, names)}
        spared.update(tokens[:end] for end in range(1, len(tokens) + 1) if end not in ends)
    return [*map(sorted, filter(None, groups)), sorted(spared.difference(*groups))]
