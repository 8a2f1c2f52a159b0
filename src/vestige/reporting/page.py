"""A run, as one HTML file that needs no network and no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from vestige.reporting import agents, cuts, digest
from vestige.reporting.curves import curves_picture
from vestige.routes.weights import is_weights_test
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.records import AgreementRecord, Evidence, NeighbourRecord


def write_page(folder: RunFolder) -> None:
    summary = folder.summary()
    templates = Environment(
        loader=PackageLoader("vestige.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    neighbours = folder.read_lines("neighbours.jsonl", NeighbourRecord)
    lost = (one for one in neighbours if one.believed_before and not one.believed_after and one.after != "missing")
    training = summary.training
    deep = training.cuts if training else None
    page = templates.get_template("report.html").render(
        summary=summary,
        digest=digest,
        evidence={(one.id, one.model): one for one in folder.read_lines("evidence.jsonl", Evidence)},
        method=digest.method_lines(summary, folder.read_lines("agreement.jsonl", AgreementRecord)),
        lost=sorted(set(map(digest.fact_words, [*lost, *(deep.also_lost if deep else ())]))),
        cuts=cuts,
        agents=agents,
        episodes=agents.concerning(folder.read_lines("episodes.jsonl", Episode)),
        is_weights_test=is_weights_test,
        deep=deep,
        curves=[(stage, curves_picture(stage)) for stage in (training.stages if training else ())],
    )
    folder.write_text("report.html", page)
