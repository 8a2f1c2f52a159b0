import pytest

from vestige.cli.app import main


def run_cli(capsys, *arguments):
    """The exit status, stdout and stderr of a command."""
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code, *capsys.readouterr()
