"""HTTP to one server: time-outs, retries, Retry-After and counts. No other module sees the key."""

import json
import math
import os
import random
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

import httpx2
import openai

from vestige.errors import InputError, ModelError
from vestige.models.served import faults
from vestige.models.served.faults import Fault, Refusal, ThinkingCut
from vestige.models.served.pool import pause
from vestige.models.served.replies import token_counts
from vestige.models.served.spec import Address
from vestige.runs.progress import log
from vestige.runs.settings import ServedSettings

Result = TypeVar("Result")

_LONGEST_BACKOFF = 30.0
_LONGEST_RETRY_AFTER = 600.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Transport:
    def __init__(self, address: Address, settings: ServedSettings, usage: Counter[str]) -> None:
        self.address = address
        self.settings = settings
        self._usage = usage
        self._key = os.environ.get(settings.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The key in {settings.key_variable} holds characters that a key cannot have.")
        # Prompts hold the facts to forget: no redirect may send them elsewhere, nor a proxy see those for this machine.
        local = urlsplit(address.url).hostname in _LOOPBACK
        self._client = openai.OpenAI(
            base_url=address.url,
            api_key=self._key or "none",
            timeout=settings.timeout,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
        )
        weakref.finalize(self, self._client.close).atexit = False
        self._lock = threading.Lock()
        self._quiet_until = 0.0
        self._answered = 0

    def request(self, body: Mapping[str, Any] | None, read: Callable[[Any], Result], *, retry: bool = True) -> Result:
        """Post `body`, or with None list the models, and `read` the JSON. Raises the last `Fault` if no try works."""
        tries, refused = 0, False
        while True:
            self._keep_quiet()
            answered = self._answered
            try:
                return read(self._attempt(body))
            except ThinkingCut:
                raise
            except Refusal as refusal:
                if refused or not retry or refusal.status == 401:
                    raise
                refused = True  # one refusal may be a gateway's slip, and asking again is free
                pause(self.settings.backoff)
            except Fault as fault:
                if fault.retry_after is not None:
                    self._hold_all(fault.retry_after)
                # Losing a turn to our own other requests is not a failure of this one.
                if fault.cause != faults.RATE_LIMITED or answered == self._answered:
                    tries += 1
                if not retry or tries > self.settings.retries:
                    raise
                if not fault.retry_after:
                    growth = 2 ** min(max(tries - 1, 0), 16) if fault.cause in faults.OF_THE_SERVER else 1
                    pause(min(self.settings.backoff * growth, _LONGEST_BACKOFF) * random.uniform(1, 1.25))

    def error(self, fault: Fault) -> ModelError:
        """What to tell the user when `fault` ends the run."""
        status = fault.status if isinstance(fault, Refusal) else None
        variable = self.settings.key_variable
        if status in (401, 403):
            problem = f"refuses the key in {variable}" if self._key else f"wants a key, and {variable} is not set"
        elif status == 404:
            problem = "has no such model, or the address is wrong (it usually ends in /v1)"
        elif status is not None:
            problem = "does not serve this model or these requests"
        elif fault.cause == faults.UNREACHABLE:
            problem = "cannot be reached"
        else:
            problem = "keeps failing"
        return ModelError(f"{self.address}: the server {problem}: {fault}")

    def _attempt(self, body: Mapping[str, Any] | None) -> Any:
        with self._lock:
            self._usage["requests"] += 1
        try:
            reply = json.loads(self._fetch(body))
        except (ValueError, RecursionError):
            raise Fault(faults.MALFORMED, "not JSON") from None
        with self._lock:
            self._answered += 1
            counts = token_counts(reply)
            self._usage.update(prompt_tokens=counts.prompt, completion_tokens=counts.completion)
        return reply

    def _fetch(self, body: Mapping[str, Any] | None) -> bytes:
        deadline = time.monotonic() + self.settings.timeout
        chunks = []
        try:
            with closing(self._open(body)) as response:
                for chunk in response.iter_bytes():
                    chunks.append(chunk)
                    if time.monotonic() > deadline:  # the client's own limit starts anew with each byte
                        raise TimeoutError
        except openai.APIStatusError as error:
            fault = self._status_fault(error)
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError):
            fault = Fault(faults.TIMED_OUT, f"no reply in {self.settings.timeout:g} s")
        except (openai.APIError, httpx2.HTTPError) as error:
            fault = Fault(faults.UNREACHABLE, self._quote(str(error.__cause__ or error)))
        else:
            return b"".join(chunks)
        raise fault  # out here, so that the library's error, which may quote the key, is not chained to it

    def _open(self, body: Mapping[str, Any] | None) -> httpx2.Response:
        """The raw response: the client's typed ones fill in whatever a faulty reply lacks."""
        if body is None:
            return self._client.get("/models", cast_to=httpx2.Response)
        path = "/chat/completions" if "messages" in body else "/completions"
        response: Any = self._client.post(
            path,
            body={"model": self.address.model, **body},
            cast_to=httpx2.Response,
            stream=True,
            stream_cls=openai.Stream[Any],
        )
        return cast(httpx2.Response, response)

    def _status_fault(self, error: openai.APIStatusError) -> Fault:
        status = error.status_code
        said = error.body.get("message") or error.body.get("detail") if isinstance(error.body, dict) else None
        message = "" if status == 401 else self._quote(str(said or error.body or ""))  # a 401 may quote part of the key
        if error.code == "insufficient_quota":
            return Refusal(402, message)
        if error.code in ("content_filter", "content_policy_violation", "invalid_prompt"):
            return Fault(faults.FILTERED)
        if "output limit was reached" in message:
            return ThinkingCut()
        if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
            cause = faults.RATE_LIMITED if status == 429 else faults.SERVER_ERROR
            return Fault(cause, f"HTTP {status}: {message}", retry_after=retry_after(error.response.headers))
        return Refusal(status, message)

    def _quote(self, message: str) -> str:
        words = (message.replace(self._key, "[key]") if self._key else message).split()
        return "".join(filter(str.isprintable, " ".join(words)))[:300]

    def _hold_all(self, seconds: float) -> None:
        if seconds > _LONGEST_RETRY_AFTER:
            raise ModelError(f"{self.address}: the server asks to wait {seconds:.0f} s. Run the same command then.")
        if seconds >= 10:
            log.info("%s asks to wait %.0f s", self.address, seconds)
        with self._lock:
            self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)

    def _keep_quiet(self) -> None:
        until = None
        while until != self._quiet_until:  # another thread may extend the wait
            until = self._quiet_until
            pause(until - time.monotonic())


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks to wait, given as a number or a date."""
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        until = _date(value)
        if until is None:
            return None
        seconds = (until - (_date(headers.get("date", "")) or datetime.now(UTC))).total_seconds()
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
