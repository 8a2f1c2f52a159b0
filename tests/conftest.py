from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """The files that train come first, so that the two processes end together."""
    slow = (
        "test_agentic",
        "test_deletion_guide",
        "test_parallel",
        "test_forgetting",
        "test_surviving",
        "test_real_servers",
    )
    items.sort(key=lambda item: item.path.stem not in slow)


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def tokenizer():
    from tests.tiny import make_tokenizer

    return make_tokenizer()


@pytest.fixture(scope="session")
def tiny_folder(tokenizer, tmp_path_factory):
    from tests.tiny import make_network

    folder = tmp_path_factory.mktemp("tiny")
    make_network(tokenizer).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def taught(tiny_folder, tmp_path_factory):
    """A tiny model that was taught the built-in graph."""
    import vestige
    from tests.believer import WORLD_FACTS

    training = {"lora_rank": 0, "learning_rate": 5e-3, "epochs": 80, "batch_size": 64}
    return vestige.teach(tiny_folder, WORLD_FACTS, out=tmp_path_factory.mktemp("taught"), config={"training": training})


@pytest.fixture(scope="session", autouse=True)
def _own_indexes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VESTIGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _no_quantisers(request, monkeypatch):
    """Each adds an attack to every audit of weights, so only the tests marked `quantisers` find them installed."""
    if not request.node.get_closest_marker("quantisers"):
        from vestige.audit.attacks.quantised import Gguf, Nf4

        for kind in (Nf4, Gguf):
            monkeypatch.setattr(kind, "is_installed", False)


@pytest.fixture(autouse=True)
def _no_plots(request, monkeypatch):
    """Drawing takes a quarter of a scripted audit's time, so only the tests marked `plots` do it."""
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr("vestige.reporting.page.curve_charts", lambda training: [])
        monkeypatch.setattr("vestige.reporting.plots.audit_charts", lambda run: [])
