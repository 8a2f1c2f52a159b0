import gzip

import pytest

from vestige.data.readers import read_passages
from vestige.errors import InputError


def test_a_folder_of_text_and_json_lines(tmp_path):
    (tmp_path / "a.txt").write_text("One\r\ncafé.\r\n \r\n\r\nTwo.\r\n", "utf-16", newline="")
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(b'{"text": "Three."}\n\n"Four."\n'))
    (tmp_path / "c.png").write_bytes(b"\x89PNG")
    assert read_passages(tmp_path) == ["One café.", "Two.", "Three.", "Four."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('"a"\n{"body": "b"}', "line 2: expected a text"),
        ('{"text": ', "line 1: this is not valid"),
        ('""', "no passages"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, cause):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_passages(tmp_path / "a.jsonl")
