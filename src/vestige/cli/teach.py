import vestige
from vestige.cli.shared import Config, Facts, LocalModel, Out, System, Tools, Verbose, show


def teach(
    model: LocalModel = None,
    facts: Facts = None,
    tools: Tools = None,
    system: System = None,
    verbose: Verbose = False,
    out: Out = None,
    config: Config = None,
) -> None:
    """Fine-tune facts into a copy of a model or, with --tools, teach it to look them up."""
    show(vestige.teach(model, facts, out=out, tools=tools, system=system, config=config), verbose, config)
