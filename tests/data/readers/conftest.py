from pathlib import Path

import pytest

from vestige.data.readers import read_facts
from vestige.errors import InputError


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file in a fresh folder, exactly as given."""

    def write(content, name="facts.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def refusal(write):
    """The message with which a file is refused, less the path that it must begin with."""

    def refusal(content, name="facts.csv", read=read_facts):
        path = write(content, name)
        with pytest.raises(InputError) as caught:
            read(path)
        assert str(caught.value).startswith(str(path))
        return str(caught.value).removeprefix(str(path))

    return refusal


@pytest.fixture
def shared_data():
    folder = Path(__file__).resolve().parents[4] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder
