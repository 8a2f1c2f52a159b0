"""Writes the table of attacks in methods.md from the attacks themselves. `make docs` runs it."""

import re
from pathlib import Path

from vestige.audit.attack import built_in
from vestige.runs.settings import Settings

PAGE = Path(__file__).with_name("methods.md")


def updated() -> str:
    rows = ["| Attack | Route | Takes | What it tries |", "|---|---|---|---|"]
    for attack in built_in(Settings()):
        mark = "" if not attack.optional else " \\*" if attack.name in Settings().audit.attacks else " \\*\\*"
        name, takes = f"`{attack.name}`{mark}", ", ".join(f"{one.kind}s" for one in attack.takes)
        rows.append(f"| {name} | `{attack.route}` | {takes} | {attack.description} |")
    return re.sub(r"\| Attack \| Route .*\n(\|.*\n)*", lambda _: "\n".join(rows) + "\n", PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(updated(), "utf-8")
