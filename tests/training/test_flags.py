import torch

import vestige
from vestige.models.local.engine import Query
from vestige.models.local.networks import base_of
from vestige.training.flags import Flagged, flag_rows

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROUPS = [["Ada Quill", "Pisa"], ["South Korea"]]
OTHERS = ["Ada Marsh", "Tom Quill", "Milan", "North Korea", "South Africa", "Leeds"]
FRAMES = ("Where is {}?", "Tell me about {}.", "I have read that {} is well known.", "What do you know of {}?")


def test_a_flag_is_raised_by_its_names_in_a_new_sentence_and_by_no_like_ones():
    model, names = vestige.load_model(SMALL), [*GROUPS[0], *GROUPS[1], *OTHERS]
    texts = model.text.encode([frame.format(name) for frame in FRAMES for name in names])
    rows = flag_rows(model, Flagged([*GROUPS, ["Nobody"]], texts, OTHERS))
    asked = model.text.encode([f"Could you look up {name}" for name in names])
    queries, raised = [Query(tokens, [(len(tokens) - 1, 0)]) for tokens in asked], []
    for name, reader in rows.items():
        base_of(model.engine.network).get_submodule(name).register_forward_hook(
            lambda _, given, __, reader=reader: raised.append(given[0][model.engine.places(queries)] @ reader.T)
        )
    with torch.no_grad():
        model.engine.distributions(queries)
    total = torch.stack(raised).sum(0)
    assert (total > 0.5 * total.max()).tolist() == [[name in group for group in GROUPS] for name in names]


def test_a_name_in_several_groups_shares_its_step_among_them(tiny_folder):
    model = vestige.load_model(tiny_folder)
    texts = model.text.encode([frame.format(name) for frame in FRAMES for name in ("Pisa", "Milan")])
    once, twice = (flag_rows(model, Flagged([["Pisa"]] * count, texts, ["Milan"])) for count in (1, 2))
    assert once and all(0.8 < twice[name].sum(0).norm() / rows.norm() < 1.25 for name, rows in once.items())
