"""Paid calls to a known model. Each sound reply is stored the moment it arrives, and a failing server ends the run."""

import threading
from collections.abc import Callable
from dataclasses import replace
from weakref import WeakValueDictionary

from vestige.data.hashing import digest
from vestige.models.base import Chat, ThinkingChat
from vestige.models.served import faults
from vestige.models.served.asking import Ask, ThinkingSwitch
from vestige.models.served.endpoints import Endpoints
from vestige.models.served.faults import Fault, PromptCut, Refusal
from vestige.models.served.probes import Survey, ask_probe
from vestige.models.served.replies import Completion, read_completion
from vestige.models.served.transport import Transport
from vestige.runs.cache import Cache
from vestige.runs.progress import log

Check = Callable[[Ask, Completion], None]

# Calls that fail in a row add up to a strain. A fault of the server weighs as much as several faulty replies.
_SUSPECT = 8
_HOPELESS = 16 * _SUSPECT


class Calls:
    """Asks one served model through its cache, and watches the server's health."""

    def __init__(self, transport: Transport, endpoints: Endpoints, cache: Cache, identity: str) -> None:
        self.transport = transport
        self.endpoints = endpoints
        self.chat, self.text = endpoints.chat, endpoints.text
        self.thinking_switch: ThinkingSwitch | None = None
        """Once it is known, a `ThinkingChat` is sent with thinking on and any other chat with it off."""
        self._cache = cache
        self._identity = identity
        self._lock = threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._strain = 0
        self._refusal_shown = False

    def ask(self, ask: Ask, check: Check) -> Completion:
        """Raises `Fault` when this call failed, and `ModelError` when the next ones would too."""
        survey = self._survey(ask)

        def check_whole(ask: Ask, reply: Completion) -> None:
            self.endpoints.window(ask.prompt).check(ask, reply)
            check(ask, reply)

        try:
            return self.ask_unwatched(ask, check_whole)
        except Fault as fault:
            self._weigh(fault, survey)
            raise

    def ask_if_allowed(self, ask: Ask, check: Check) -> Completion | None:
        """None if the server refuses the request's options."""
        try:
            return self.ask_unwatched(ask, check)
        except Refusal as refusal:
            if refusal.status in (400, 422, 501):
                return None
            raise

    def ask_unwatched(self, ask: Ask, check: Check) -> Completion:
        """For calls that may well be refused. Threads that want the same reply share one request."""
        if (switch := self.thinking_switch) and isinstance(ask.prompt, Chat):
            ask = replace(ask, extra=ask.extra | (switch.on if isinstance(ask.prompt, ThinkingChat) else switch.off))

        def read(data: object) -> Completion:
            reply = read_completion(data)
            try:
                check(ask, reply)
            except Fault as fault:
                fault.thinking = fault.thinking or reply.thinking
                raise
            return reply

        key = digest(self._identity, "call", repr(ask))
        with self._lock:
            turn = self._turns.setdefault(key, threading.Lock())
        with turn:
            if stored := self._cache.get([key]):
                return Completion.restore(stored[key])
            reply = self.transport.request(ask.body(self._survey(ask).dialect), read)
            self._cache.put([(key, vars(reply))])
        with self._lock:
            self._strain = 0
        return reply

    def _survey(self, ask: Ask) -> Survey:
        survey = self.chat if isinstance(ask.prompt, Chat) else self.text
        if survey is None:
            raise Fault(faults.NO_TEXT)
        return survey

    def _weigh(self, fault: Fault, survey: Survey) -> None:
        """Some prompts fail every time, so the server is blamed only when a probe fails too, or nothing else works."""
        grave = fault.cause in faults.OF_THE_SERVER or (isinstance(fault, Refusal) and 401 <= fault.status <= 404)
        with self._lock:
            self._strain += _SUSPECT if grave else 1
            strain = self._strain
            if isinstance(fault, Refusal | PromptCut) and not self._refusal_shown:
                self._refusal_shown = True
                log.warning("%s: %s", self.transport.address, fault)
        if strain >= _HOPELESS:
            raise self.transport.error(fault)
        if grave or strain % _SUSPECT == 0:
            try:
                ask_probe(self.transport, survey.prompts[0], survey.dialect, retry=False)
            except Fault:
                raise self.transport.error(fault) from None
