"""Real servers on loopback, serving SmolLM2-135M-Instruct on one thread. Each skips the test where not installed."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_START_SECONDS = 180


def model_folder() -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    weights = try_to_load_from_cache(MODEL, "model.safetensors")
    if isinstance(weights, str):
        return Path(weights).parent
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))


@contextmanager
def llama_server() -> Iterator[str]:
    """Yield the spec of a `llama-server`."""
    program = shutil.which("llama-server")
    if program is None:
        pytest.skip("llama-server is not on PATH (conda-forge's llama.cpp has it)")
    pytest.importorskip("gguf")
    from tests.servers.convert import write_gguf

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "smollm2.gguf"
        write_gguf(model_folder(), file)
        options = ["--threads", "1", "--ctx-size", "2048", "--parallel", "2", "--no-warmup"]
        with _running([program, "--model", str(file), "--alias", "smollm2", *options]) as url:
            yield f"smollm2@{url}"


@contextmanager
def transformers_server() -> Iterator[str]:
    """Yield the spec of a `transformers serve`."""
    program = shutil.which("transformers", path=Path(sys.executable).parent)
    if program is None or not all(importlib.util.find_spec(name) for name in ("fastapi", "uvicorn")):
        pytest.skip("transformers serve is not installed (transformers[serving] has it)")
    folder = model_folder()
    with _running([program, "serve", str(folder), "--device", "cpu", "--dtype", "float32"]) as url:
        yield f"{folder}@{url}"


@contextmanager
def ollama_server(context: int) -> Iterator[str]:
    """Yield the spec of an `ollama serve` with a home of its own, and with its cloud features off."""
    program = shutil.which("ollama")
    if program is None:
        pytest.skip("ollama is not on PATH (conda-forge's ollama has it)")
    pytest.importorskip("gguf")
    from tests.servers.convert import write_gguf

    with tempfile.TemporaryDirectory() as home:
        write_gguf(model_folder(), Path(home, "smollm2.gguf"))
        Path(home, "Modelfile").write_text(
            f"FROM ./smollm2.gguf\nPARAMETER num_thread 1\nPARAMETER num_ctx {context}\n"
        )
        port = free_port()
        own = {
            "HOME": home,
            "OLLAMA_MODELS": f"{home}/models",
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_NO_CLOUD": "1",
        }
        with _started([program, "serve"], port, "/", own) as url:
            subprocess.run(
                [program, "create", "smollm2"], cwd=home, env=os.environ | own, check=True, capture_output=True
            )
            yield f"smollm2@{url}"


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _running(command: list[str]) -> AbstractContextManager[str]:
    port = free_port()
    return _started([*command, "--host", "127.0.0.1", "--port", str(port)], port, "/health", {})


@contextmanager
def _started(command: list[str], port: int, health: str, variables: dict[str, str]) -> Iterator[str]:
    environment = os.environ | variables | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _healthy(port, health):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"{command[0]} did not start:\n{log.read().decode(errors='replace')[-3000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()  # Ollama then stops the process that holds its model
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


def _healthy(port: int, path: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=5):
            return True
    except OSError:
        return False
