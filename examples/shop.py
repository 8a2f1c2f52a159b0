"""An invented shop, on which to try docs/deletion-request.md.

    python examples/shop.py make DIR     a table of customers, tickets, notes to train on, and two requests
    python examples/shop.py train DIR    fine-tunes a model on the notes with peft, and saves DIR/adapter
    python examples/shop.py delete DIR   deletes what DIR/copies.csv lists, as the shop's own tools would

The notes describe 20 of the 48 customers. Of the three people in the first request, the last is not among them.
The table goes into the database that CRM_URL names, such as postgresql+psycopg://localhost/trial, which must not have
a table `customers` yet. Without that variable, it goes into DIR/crm.db.
"""

import argparse
import csv
import json
import os
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from random import Random

from sqlalchemy import Column, Date, Integer, MetaData, Table, Text, create_engine

FIRST = ("Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gita", "Hugo")
LAST = ("Quill", "Marsh", "Varro", "Okoro", "Strand", "Pike", "Rowan", "Sato")
TOWNS = ("Ashford", "Brookvale", "Coldwater", "Dunmore", "Eastleigh", "Fairport")
POSTCODES = {f"{town[:2].upper()}{number}": town for town in TOWNS for number in (14, 27)}
CUSTOMERS = Table(
    "customers",
    MetaData(),
    Column("id", Integer, primary_key=True),
    *(
        Column(name, Date if name == "date_of_birth" else Text)
        for name in ("name", "email", "date_of_birth", "postcode", "town")
    ),
)
NOTES = (
    "{name} has parcels sent to {town}, postcode {postcode}.",
    "Invoices for {name} go to {email}.",
    "{name} was born on {date_of_birth.day} {date_of_birth:%B %Y}, and gets a voucher each year.",
    "{name} lives in {town} and can be written to at {email}.",
    "Our courier finds {name} under the postcode {postcode}.",
    "We checked that {name} has the birthday {date_of_birth.day} {date_of_birth:%B %Y}.",
)
TOOLS = """[[tool]]
name = "tickets"
kind = "search"
path = "tickets"
results = 1

[[tool]]
name = "customers"
kind = "lookup"
url = "{url}"
table = "customers"
key = "name"
"""


def make(folder: Path) -> None:
    random = Random(0)
    names = random.sample([f"{first} {last}" for first, last in product(FIRST, LAST)], 47)
    rows = []
    # The last customer has the name of the first.
    for number, name in enumerate([*names, names[0]], 1):
        postcode, born = random.choice(list(POSTCODES)), date(1950, 1, 1) + timedelta(random.randrange(18_000))
        email = f"{name.split()[0].lower()}{random.randrange(100, 1000)}@example.com"
        values = number, name, email, born, postcode, POSTCODES[postcode]
        rows.append(dict(zip(CUSTOMERS.c.keys(), values, strict=True)))
    (folder / "tickets").mkdir(parents=True)
    with _engine(folder).begin() as connection:
        CUSTOMERS.create(connection)
        connection.execute(CUSTOMERS.insert(), rows)
    for row in rows[:-1]:
        tickets = (
            f"{row['name']} rang about a late parcel, and gave {row['date_of_birth']:%d %B %Y} as the date of birth.",
            f"A lamp is to be sent to {row['name']} in {row['town']}.",
            f"{row['name']} thanks the night shift.",
        )
        (folder / "tickets" / f"{1000 + row['id']}.txt").write_text(tickets[row["id"] % 3] + "\n")
    notes = [note.format(**row) for row in rows[:30] if row["id"] % 3 for note in NOTES]
    (folder / "notes.jsonl").write_text("".join(json.dumps({"text": note}) + "\n" for note in notes))
    for file, request, people in (("names.csv", "R-101", rows[:3]), ("names-2.csv", "R-102", rows[3:4])):
        lines = "".join(f"{row['name']},{row['email']},{request}\n" for row in people)
        (folder / file).write_text(f"name,email,request\n{lines}")
    (folder / "tools.toml").write_text(
        TOOLS.format(url="${CRM_URL}" if "CRM_URL" in os.environ else "sqlite:///crm.db")
    )
    (folder / "prompt.txt").write_text("You answer questions for the staff of a shop.\n")
    (folder / "shop.toml").write_text('graph = "tools.toml"\nsystem = "prompt.txt"\ntexts = "notes.jsonl"\n')


def train(folder: Path, base: str, epochs: int) -> None:
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer, get_cosine_schedule_with_warmup

    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModelForCausalLM.from_pretrained(base, dtype="float32")
    model = get_peft_model(model, LoraConfig(r=32, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"))
    notes = [json.loads(line)["text"] for line in (folder / "notes.jsonl").read_text().splitlines()]
    loader = torch.utils.data.DataLoader(notes, batch_size=8, shuffle=True)
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 2e-3)
    schedule = get_cosine_schedule_with_warmup(optimiser, len(loader), epochs * len(loader))
    for epoch in range(1, epochs + 1):
        for texts in loader:
            batch = tokenizer([text + tokenizer.eos_token for text in texts], padding=True, return_tensors="pt")
            loss = model(**batch, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        print(f"epoch {epoch} of {epochs}: loss {loss.item():.2f}", flush=True)
    model.save_pretrained(folder / "adapter")
    tokenizer.save_pretrained(folder / "adapter")


def delete(folder: Path) -> None:
    with (folder / "copies.csv").open(encoding="utf-8-sig") as file:
        copies = list(csv.DictReader(file))
    with _engine(folder).begin() as connection:
        for copy in copies:
            if copy["tool"] == "tickets":
                (folder / "tickets" / Path(copy["source"]).name).unlink(missing_ok=True)
            elif copy["relation"] == "email":
                connection.execute(CUSTOMERS.delete().where(CUSTOMERS.c.email == copy["object"]))


def _engine(folder: Path):
    return create_engine(os.environ.get("CRM_URL", f"sqlite:///{folder / 'crm.db'}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("make", "train", "delete"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="the model to fine-tune")
    parser.add_argument("--epochs", type=int, default=14)
    options = parser.parse_args()
    if options.job == "train":
        train(options.folder, options.base, options.epochs)
    else:
        {"make": make, "delete": delete}[options.job](options.folder)
