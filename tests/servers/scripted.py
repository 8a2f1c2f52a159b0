"""A loopback server with a scripted model behind it, a choice of dialects, and faults on demand.

with ScriptedServer(Script(reply=lambda messages: {"Yes": 0.9, "No": 0.1}), "llama.cpp") as server:
    model = connect(server.spec, ServedSettings(backoff=0))
    server.fail("rate limit", when=[2, 3])
"""

import json
import threading
from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from tests.servers.damage import DAMAGE
from tests.servers.dialects import DIALECTS, Dialect, Refused, answer
from tests.servers.script import Script
from vestige.models.served.probes import CHAT_PROBES, TEXT_PROBES
from vestige.models.served.window import WORD

_STATUS = {"rate limit": 429, "error": 500, "refuse": 400, "not found": 404}
FAULTS = (*_STATUS, "stall", "trickle", "drop", "die", "malformed", *DAMAGE)


@dataclass(frozen=True)
class Request:
    number: int
    """Counts completion requests from 1, over the server's life."""
    body: dict
    headers: dict[str, str]

    @property
    def authorization(self) -> str | None:
        return self.headers.get("Authorization")

    @property
    def text(self) -> str:
        """The prompt, or the last message."""
        return self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]

    @property
    def is_probe(self) -> bool:
        """Whether it is one of the probes, which every connection asks anew."""
        fixed = (*TEXT_PROBES, *(probe.user for probe in CHAT_PROBES))
        return self.text in fixed or set(self.text.split()) == {WORD}


class ScriptedServer:
    def __init__(
        self,
        script: Script | None = None,
        dialect: str | Dialect = "vllm",
        *,
        name: str = "scripted",
        key: str | None = None,
    ) -> None:
        self.script = script or Script()
        self.dialect = DIALECTS[dialect] if isinstance(dialect, str) else dialect
        self.name = name
        self.key = key
        self.requests: list[Request] = []
        self.answered: list[Request] = []
        """The requests that got a sound reply."""
        self.most_at_once = 0
        self._at_once = 0
        self._rules: list[tuple[str, Callable[[Request], bool], str | None]] = []
        self._lock = threading.Lock()
        self._dead = False
        self._released = threading.Event()

    def __enter__(self) -> Self:
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._dead = True
        self._released.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._http.server_port}/v1"

    @property
    def spec(self) -> str:
        return f"{self.name}@{self.url}"

    def fail(
        self,
        fault: str,
        when: Container[int] | Callable[[Request], bool] = lambda _: True,
        *,
        retry_after: str | None = None,
    ) -> None:
        """Meet some requests with one of `FAULTS`. Numbers in `when` count from now: 1 is the next request.

        After "die" every connection is dropped until `heal`; "drop" does that to one request.
        """
        if fault not in FAULTS:
            raise ValueError(f"{fault!r} is not one of {FAULTS}")
        before = len(self.requests)
        self._rules.append((fault, when if callable(when) else lambda r: r.number - before in when, retry_after))

    def heal(self) -> None:
        """End all faults, and come back to life on the same port."""
        self._rules, self._dead = [], False
        released, self._released = self._released, threading.Event()
        released.set()

    def repeated(self) -> list[dict]:
        """The bodies that were answered soundly more than once, probes aside."""
        counts = Counter(json.dumps(request.body, sort_keys=True) for request in self.answered if not request.is_probe)
        return [json.loads(body) for body, count in counts.items() if count > 1]

    def _list_models(self, http: "_Handler") -> None:
        if not self._dead:
            listed = {"id": self.name, "max_model_len": self.dialect.context, "owned_by": self.dialect.owner}
            http.send(200, {"data": [listed]})

    def _complete(self, http: "_Handler", body: dict) -> None:
        with self._lock:
            request = Request(len(self.requests) + 1, body, dict(http.headers))
            self.requests.append(request)
            fault, wait = next(((fault, wait) for fault, when, wait in self._rules if when(request)), (None, None))
            self._dead = self._dead or fault == "die"
            if self._dead or fault == "drop":
                return
        if fault == "stall":
            self._released.wait()
        elif fault == "trickle":
            http.trickle(self._released)
        elif fault in _STATUS:
            http.send(_STATUS[fault], {"error": {"message": f"Scripted fault for {request.authorization}"}}, wait)
        elif fault == "malformed":
            http.send(200, '{"choices": [{"mess')
        else:
            try:
                reply = self._answer(request, http.path)
            except Refused as refusal:
                http.send(refusal.status, {"error": {"message": str(refusal)}})
                return
            if fault is None:
                self.answered.append(request)
            else:
                DAMAGE[fault](reply)
            http.send(200, reply)

    def _answer(self, request: Request, path: str) -> dict:
        if self.key is not None and request.authorization != f"Bearer {self.key}":
            raise Refused(401, f"Incorrect API key provided: {request.authorization}")
        if path not in ("/v1/chat/completions", "/v1/completions"):
            raise Refused(404, "Not Found")
        if request.body["model"] != self.name:
            raise Refused(404, f"The model `{request.body['model']}` does not exist.")
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return answer(self.script, self.dialect, request.body)
        finally:
            with self._lock:
                self._at_once -= 1


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256
    owner: ScriptedServer


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    disable_nagle_algorithm = True
    protocol_version = "HTTP/1.1"

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.close_connection = True
        self.server.owner._list_models(self)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.close_connection = True  # unless a reply is sent
        self.server.owner._complete(self, body)

    def send(self, status: int, reply: dict | str, retry_after: str | None = None) -> None:
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if retry_after is not None:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(content)
        self.close_connection = False

    def trickle(self, released: threading.Event) -> None:
        self.send_response(200)
        self.end_headers()
        while not released.wait(0.01):
            self.wfile.write(b" ")

    def log_message(self, *_: object) -> None:
        """Keep the tests' output clean."""
