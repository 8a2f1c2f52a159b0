"""Against the real indexes. The contract that all stores keep is in test_contract.py."""

from contextlib import closing

import numpy as np
import pytest

import vestige
from bench.stores import databases
from tests.agents import ADA

CHUNKS = [
    ("Ada Quill rang again.", "tickets/1.txt"),
    ("Tom Vale will ship it to Oman.", "tickets/1.txt"),
    ("Ben Marsh rang too.", "tickets/2.txt"),
    ("He has moved to Oman.", "tickets/2.txt"),
    ("New country: Oman", "Ada_Quill/form.pdf"),
    ("name: Ada Quill", "export.csv"),
    ("name: Ben Marsh; country: Oman", "export.csv"),
]


@pytest.fixture(params=["qdrant", "chroma", "pgvector"])
def entry(request, tmp_path, monkeypatch):
    monkeypatch.setattr("vestige.stores.kinds.qdrant.PAGE", 3)
    monkeypatch.setattr("vestige.stores.kinds.chroma.PAGE", 3)
    monkeypatch.setattr("vestige.models.local.embedding.load_embedder", lambda _: lambda texts: np.float32([[1, 0]]))
    place = request.getfixturevalue("postgres") if request.param == "pgvector" else tmp_path / "index"
    vectors = [[float("Oman" in text), 0.1] for text, _ in CHUNKS]
    return getattr(databases, request.param)(place, CHUNKS, vectors) | {"name": "index", "results": 4}


def test_a_chunk_is_about_whom_its_document_names(entry):
    found = vestige.scan([ADA], [entry])
    assert (sorted(copy.source for copy in found.copies), found.scanned) == (["tickets:1", "tickets:4"], {"index": 7})
    with vestige.guard([ADA], [entry]) as guard:
        texts = guard.tools["index"]("where")
    holding = {text for text, _ in CHUNKS if "Oman" in text and any(text in one for one in texts)}
    assert holding == {CHUNKS[3][0], CHUNKS[6][0]}


def test_vectors_with_no_text_are_not_taken_for_clean(tmp_path):
    from qdrant_client import QdrantClient

    entry = databases.qdrant(tmp_path, CHUNKS[:1], [[1.0, 0.0]]) | {"name": "index"}
    (client := QdrantClient(path=str(tmp_path))).overwrite_payload("tickets", {"doc_id": "d1", "chunk": 3}, [0])
    client.close()
    assert "no text stored" in vestige.scan([ADA], [entry]).unread[0]
    with pytest.raises(vestige.InputError, match="no collection 'ticket'; it has tickets"):
        vestige.scan([ADA], [entry | {"collection": "ticket"}])


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ({"ticket_id": 7}, {"ticket_id": 7}, True),
        ({"doc_id": "p1", "file_name": "a.pdf"}, {"doc_id": "p2", "file_name": "a.pdf"}, True),
        ({"title": "Intake", "chunk": 0}, {"title": "Intake", "chunk": 1}, True),
        ({"source": "crm"}, {"source": "crm"}, False),
        ({"source": "desk.example", "doc_id": "a"}, {"source": "desk.example", "doc_id": "b"}, False),
    ],
)
def test_the_surest_field_tells_which_chunks_are_one_document(tmp_path, first, second, is_one):
    from qdrant_client import QdrantClient

    entry = databases.qdrant(tmp_path, CHUNKS[:2], [[1.0, 0.0]] * 2) | {"name": "index"}
    with closing(QdrantClient(path=str(tmp_path))) as client:
        for at, more in enumerate((first, second)):
            client.overwrite_payload("tickets", {"text": CHUNKS[at][0], "meta": more}, [at])
    assert bool(vestige.scan([ADA], [entry]).copies) == is_one


@pytest.mark.parametrize("kind", ["qdrant", "chroma"])
def test_a_wrong_folder_is_not_made_into_an_empty_index(tmp_path, kind):
    with pytest.raises(vestige.InputError, match=f"is no {kind} index"):
        vestige.scan([ADA], [{"name": "index", "kind": kind, "path": tmp_path}])
    assert not list(tmp_path.iterdir())
