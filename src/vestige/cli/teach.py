import vestige
from vestige.cli.shared import Config, Facts, LocalModel, Out, show


def teach(model: LocalModel = None, facts: Facts = None, out: Out = None, config: Config = None) -> None:
    """Fine-tune facts into a copy of a model."""
    show(vestige.teach(model, facts, out=out, config=config))
