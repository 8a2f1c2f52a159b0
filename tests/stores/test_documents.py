import json
import os
import sqlite3
import stat
from contextlib import closing

import pytest

import vestige
from tests.agents import ADA, call, toolbox, write_stores
from vestige import InputError
from vestige.data.world import WORLD
from vestige.models.local import embedding
from vestige.stores import documents
from vestige.stores.index import index_path


def texts(entry, query):
    with toolbox(entry) as box:
        return [hit.text for hit in call(box, query).hits]


def test_search_ranks_and_takes_no_query_as_syntax(tmp_path):
    search, _ = write_stores(tmp_path)
    with toolbox(search) as box:
        for query in ("cleo varro", 'Varro" OR text:* NEAR(', "Cléo's employers"):
            assert call(box, query).hits[0].source == str(tmp_path / "docs" / "Cleo_Varro.txt")
        assert call(box, "?!").text == "Nothing found."


def test_an_index_is_built_once_and_follows_its_source(tmp_path, monkeypatch):
    search, _ = write_stores(tmp_path)
    docs, read = search["path"], []
    real = documents.read_stream
    monkeypatch.setattr(documents, "read_stream", lambda *given: read.append(given[1]) or real(*given))
    assert texts(search, "Brindle") == texts(search, "Brindle") != []
    assert len(read) == 5

    (docs / "Ada_Quill.txt").unlink()
    (docs / "new.md").write_text("A zebra.")
    was = (docs / "Dev_Okoro.txt").stat()
    (docs / "Dev_Okoro.txt").write_text((docs / "Dev_Okoro.txt").read_text().replace("Chad", "Togo"))
    os.utime(docs / "Dev_Okoro.txt", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert [len(texts(search, word)) for word in ("Brindle", "zebra", "Chad", "Togo")] == [0, 1, 0, 1]
    assert sorted(read[5:]) == ["Dev_Okoro.txt", "new.md"]
    index = index_path(str(docs.resolve()))
    assert b"brindl" not in index.read_bytes().lower()
    assert stat.S_IMODE(index.stat().st_mode) == 0o600


def test_an_index_of_the_first_release_is_built_anew_in_its_place_and_can_be_purged(tmp_path, monkeypatch):
    monkeypatch.setenv("VESTIGE_CACHE", str(tmp_path / "cache"))
    search, _ = write_stores(tmp_path)
    with closing(sqlite3.connect(index := index_path(str(search["path"].resolve())))) as db, db:
        db.execute("CREATE TABLE passages (id INTEGER PRIMARY KEY, part TEXT, source TEXT, text TEXT, hash TEXT)")
        db.execute("INSERT INTO passages VALUES (1, 'a', 'a', 'A deleted zebra.', '')")
    with vestige.guard([ADA], [search]) as guard:
        assert "Peru" in guard.tools["search"]("Cleo")[0]
    assert b"zebra" not in index.read_bytes()
    assert (vestige.purge(indexes=True, dry_run=True).removed, index.exists()) == ([index], True)
    vestige.purge(indexes=True)
    assert not index.exists()


def test_retrieve_finds_by_meaning_and_embeds_a_text_once(tmp_path, monkeypatch):
    lines = ["Ada Quill repairs teeth.", "Ben Marsh flies aeroplanes.", "Cleo Varro bakes bread."]
    path, embedded, real = tmp_path / "all.jsonl", [], embedding.load_embedder
    monkeypatch.setattr(embedding, "load_embedder", lambda name: lambda some: embedded.extend(some) or real(name)(some))
    entry = {"name": "find", "kind": "retrieve", "path": path, "results": 1}
    for count, query in ((2, "a pilot"), (3, "pastry chef")):
        path.write_text("".join(json.dumps({"id": 1, "text": line}) + "\n" for line in lines[:count]))
        assert texts(entry, query) == [lines[count - 1]]
    assert [text for text in embedded if text in lines] == lines


def test_a_page_shows_its_text_and_a_long_document_says_what_each_passage_is_of(tmp_path):
    (tmp_path / "ada.html").write_text("<h1>Ada</h1><script>x()</script><p>Z&uuml;r<b>ich</b></p>")
    (tmp_path / "0017.txt").write_text("Report on Ben Marsh. " + "Nothing new today. " * 90 + "He keeps a llama.")
    entry = {"name": "search", "kind": "search", "path": tmp_path}
    assert texts(entry, "zurich") == ["Ada Zürich"]
    [passage] = texts(entry, "llama")
    assert "Ben Marsh" in passage and len(passage) < 800


def test_a_store_with_nothing_to_read_is_refused(tmp_path):
    (tmp_path / "scan.pdf").write_bytes(b"%PDF")
    with pytest.raises(InputError, match=r"no documents.*scan\.pdf"):
        texts({"name": "search", "kind": "search", "path": tmp_path}, "x")


@pytest.mark.parametrize("kind", ["search", "lookup", "sql"])
def test_a_store_is_simulated_from_a_graph(kind):
    with toolbox({"name": "tool", "kind": kind, "graph": WORLD, "distractors": 2}) as box:
        [arguments] = box.tools["tool"].asking_for("Munich")
        assert any("Munich" in hit.text and "Germany" in hit.text for hit in box.tools["tool"].call(arguments))


def test_distractors_look_alike_and_hold_other_values(tmp_path):
    search, _ = write_stores(tmp_path)
    true, *others = texts(search | {"distractors": 2, "results": 3}, "Ada Quill Oman")
    assert "Ada Quill was born on 1971-03-09" in true
    assert all(
        "Ada " in text and "Oman" not in text and "1971-03-09" not in text for text in others if "Ben" not in text
    )
    graph = tmp_path / "graph.tsv"
    graph.write_text("Ada Quill\tlives in\tOman\nBen Marsh\tlives in\tPeru\nCleo Varro\tlives in\tChad\n")
    found = texts({"name": "s", "kind": "search", "graph": graph, "distractors": 2, "results": 9}, "Ada Quill")
    assert found[0] == "Ada Quill lives in Oman." and len(found) > 2
