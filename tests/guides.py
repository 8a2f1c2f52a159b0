"""Runs the commands that a page of the docs gives, as they are written."""

import os
import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest.mock import patch

from tests.cli.running import run_cli

ROOT = Path(__file__).parents[1]


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def follow(capsys, words, model):
    """What a command prints. `model` stands in for a model from the hub."""
    program, *arguments = (str(model) if word.startswith("HuggingFaceTB/") else word for word in words)
    if program == "cd":
        os.chdir(*arguments)
    elif program == "python":
        with patch.object(sys, "argv", arguments):
            runpy.run_path(arguments[0], run_name="__main__")
    else:
        assert program == "vestige"
        status, out, err = run_cli(capsys, *arguments)
        assert status == 0, f"{shlex.join(words)}\n{err[-2000:]}"
        return out
    return ""
