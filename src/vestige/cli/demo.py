import vestige
from vestige.cli.shared import Config, Out, show


def demo(out: Out = None, config: Config = None) -> None:
    """Unlearn ten facts from a small model, and see which still follow."""
    show(vestige.demo(out=out, config=config))
