"""Puts records into databases of several shapes, and notes into vector indexes. Each writer returns a tool's entry."""

import json
from pathlib import Path
from uuid import uuid4

import sqlalchemy as sql


def new_postgres(server: str) -> str:
    """The address of a new database on that server, with pgvector."""
    name = f"test{uuid4().hex}"
    run(server, f"CREATE DATABASE {name}")
    run(url := sql.make_url(server).set(database=name).render_as_string(False), "CREATE EXTENSION vector")
    return url


def run(url: str, statements: str, rows: list[dict] | None = None) -> None:
    engine = sql.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        for statement in statements.split(";"):
            connection.execute(sql.text(statement), rows)
    engine.dispose()


def flat(url: str, table: str, records: list[dict]) -> dict:
    names = list(records[0])
    run(url, f"CREATE TABLE {table} ({', '.join(f'{name} TEXT' for name in names)})")
    run(url, f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in names)})", records)
    return {"kind": "lookup", "url": url, "table": table, "key": "ref"}


def materialised(url: str, table: str, records: list[dict]) -> dict:
    """The table that it was made from has been emptied since."""
    entry = flat(url, f"{table}_source", records)
    run(url, f"CREATE MATERIALIZED VIEW {table} AS SELECT * FROM {table}_source; DELETE FROM {table}_source")
    return entry | {"table": table}


def in_json(url: str, table: str, records: list[dict]) -> dict:
    run(url, f"CREATE TABLE {table} (ref TEXT PRIMARY KEY, profile {'JSONB' if 'postgres' in url else 'TEXT'})")
    rows = [{"ref": one["ref"], "profile": json.dumps(one)} for one in records]
    run(url, f"INSERT INTO {table} VALUES (:ref, :profile)", rows)
    return {"kind": "lookup", "url": url, "table": table, "key": "ref"}


def linked(url: str, table: str, records: list[dict]) -> dict:
    """The names are in another table, with a key of two columns that is not declared as a foreign one."""
    people = f"{table.rpartition('.')[0]}.clients".lstrip(".")
    run(url, f"CREATE TABLE {people} (shop_id INTEGER, id INTEGER, name TEXT, PRIMARY KEY (shop_id, id))")
    run(url, f"CREATE TABLE {table} (ref TEXT PRIMARY KEY, shop_id INTEGER, client_id INTEGER, detail TEXT)")
    rows = []
    for at, record in enumerate(records):
        ref, *name, detail = record.values()
        rows.append({"ref": ref, "shop": at % 3, "id": at // 3, "name": " ".join(name), "detail": detail})
    run(url, f"INSERT INTO {people} VALUES (:shop, :id, :name)", rows)
    run(url, f"INSERT INTO {table} VALUES (:ref, :shop, :id, :detail)", rows)
    return {"kind": "lookup", "url": url, "table": table, "key": "ref"}


def chunked(texts: list[str]) -> list[tuple[str, str]]:
    """Each text in two chunks, with its file's name."""
    return [(chunk, f"tickets/{at}.txt") for at, text in enumerate(texts) for chunk in text.split(". ", 1)]


def qdrant(folder: Path, chunks: list[tuple[str, str]], vectors: list[list[float]]) -> dict:
    from qdrant_client import QdrantClient, models

    client = QdrantClient(path=str(folder))
    client.create_collection("tickets", models.VectorParams(size=len(vectors[0]), distance="Cosine"))
    payloads = [{"page_content": text, "metadata": {"source": source}} for text, source in chunks]
    client.upsert("tickets", models.Batch(ids=list(range(len(chunks))), vectors=vectors, payloads=payloads))
    client.close()
    return {"kind": "qdrant", "path": folder}


def chroma(folder: Path, chunks: list[tuple[str, str]], vectors: list[list[float]]) -> dict:
    import chromadb

    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    client.create_collection("tickets", embedding_function=None).add(
        [str(at) for at in range(len(chunks))],
        vectors,
        documents=[text or None for text, _ in chunks],
        metadatas=[{"source": source} for _, source in chunks],
    )
    client.close()
    return {"kind": "chroma", "path": folder}


def pgvector(url: str, chunks: list[tuple[str, str]], vectors: list[list[float]]) -> dict:
    columns = f"id INTEGER PRIMARY KEY, document TEXT, cmetadata JSONB, embedding VECTOR({len(vectors[0])})"
    run(url, f"CREATE TABLE tickets ({columns})")
    rows = [
        {"id": at, "text": text, "more": json.dumps({"source": source}), "vector": str(vector)}
        for at, ((text, source), vector) in enumerate(zip(chunks, vectors, strict=True))
    ]
    run(url, "INSERT INTO tickets VALUES (:id, :text, :more, :vector)", rows)
    return {"kind": "pgvector", "url": url, "table": "tickets"}
