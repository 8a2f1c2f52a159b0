"""HTTP to one server: time-outs, retries and counts."""

import json
import re
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import urllib3
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential, wait_random

from vestige.errors import ModelError
from vestige.models.served import faults
from vestige.models.served.faults import Fault, Refusal, ThinkingCut
from vestige.models.served.keys import credentials_for, key_advice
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
    """The connection to one model on one server, shared by all threads."""

    def __init__(self, address: Address, settings: ServedSettings, usage: Counter[str]) -> None:
        self.address = address
        self.settings = settings
        self._usage = usage
        self._credentials = credentials_for(address, settings)
        # Prompts hold the facts to forget: no redirect may send them elsewhere, nor a proxy see those for this machine.
        self._client = httpx2.Client(
            base_url=address.url,
            headers=self._credentials.headers,
            timeout=settings.timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            follow_redirects=False,
            trust_env=urlsplit(address.url).hostname not in _LOOPBACK,
        )
        weakref.finalize(self, self._client.close).atexit = False
        self._backoff = wait_exponential(settings.backoff, _LONGEST_BACKOFF) + wait_random(0, settings.backoff / 4)
        self._lock = threading.Lock()
        self._quiet_until = 0.0
        self._answered = 0

    def request(self, body: Mapping[str, Any] | None, read: Callable[[Any], Result], *, retry: bool = True) -> Result:
        """Post `body`, or with None list the models, and `read` the JSON. Raises the last `Fault` if no try works."""
        failures: Counter[type] = Counter()

        def attempt() -> Result:
            self._keep_quiet()
            answered = self._answered
            try:
                return read(self._json(body))
            except Fault as fault:
                if fault.retry_after is not None:
                    self._hold_all(fault.retry_after)
                # Losing a turn to our own other requests is not a failure of this one.
                failures[type(fault)] += fault.cause != faults.RATE_LIMITED or answered == self._answered
                raise

        def worth_retrying(error: BaseException) -> bool:
            return retry and isinstance(error, Fault) and failures[type(error)] <= error.retries(self.settings.retries)

        return Retrying(retry=retry_if_exception(worth_retrying), wait=self._wait, sleep=pause)(attempt)

    def send(self, path: str, body: Mapping[str, Any]) -> None:
        """Post an order, once. Raises a `Fault` unless it is carried out."""
        response, content = self._fetch(body, path)
        if not response.is_success:
            raise self._status_fault(response, content)

    def error(self, fault: Fault) -> ModelError:
        """What to tell the user when `fault` ends the run."""
        status = fault.status if isinstance(fault, Refusal) else None
        if status in (401, 403):
            problem = key_advice(self.address, self._credentials)
        elif status == 404:
            problem = "has no such model, or the address is wrong (it usually ends in /v1)"
        elif status is not None:
            problem = "does not serve this model or these requests"
        elif fault.cause == faults.UNREACHABLE:
            problem = "cannot be reached"
        else:
            problem = "keeps failing"
        return ModelError(f"{self.address}: the server {problem}: {fault}")

    def _wait(self, state: RetryCallState) -> float:
        fault = state.outcome.exception() if state.outcome else None
        if not isinstance(fault, Fault) or fault.retry_after:  # `_keep_quiet` waits for that
            return 0
        return self._backoff(state) if fault.cause in faults.OF_THE_SERVER else self.settings.backoff

    def _json(self, body: Mapping[str, Any] | None) -> Any:
        with self._lock:
            self._usage["requests"] += 1
        response, content = self._fetch(body)
        if not response.is_success:
            raise self._status_fault(response, content)
        if (reply := _parsed(content)) is None:
            raise Fault(faults.MALFORMED, "not JSON")
        with self._lock:
            self._answered += 1
            counts = token_counts(reply)
            self._usage.update(prompt_tokens=counts.prompt, completion_tokens=counts.completion)
        return reply

    def _fetch(self, body: Mapping[str, Any] | None, path: str | None = None) -> tuple[httpx2.Response, bytes]:
        if body is None:
            opened = self._client.stream("GET", "/models")
        elif path is not None:
            opened = self._client.stream("POST", path, json=body)
        else:
            path = "/chat/completions" if "messages" in body else "/completions"
            opened = self._client.stream("POST", path, json={"model": self.address.model, **body})
        deadline, chunks = time.monotonic() + self.settings.timeout, []
        try:
            with opened as response:
                for chunk in response.iter_bytes():
                    chunks.append(chunk)
                    if time.monotonic() > deadline:  # the client's own limit starts anew with each byte
                        raise TimeoutError
        except (httpx2.TimeoutException, TimeoutError):
            fault = Fault(faults.TIMED_OUT, f"no reply in {self.settings.timeout:g} s")
        except httpx2.HTTPError as error:
            fault = Fault(faults.UNREACHABLE, self._quote(str(error)))
        else:
            return response, b"".join(chunks)
        raise fault  # out here, so that the library's error, which may quote the key, is not chained to it

    def _status_fault(self, response: httpx2.Response, content: bytes) -> Fault:
        status, error = response.status_code, _parsed(content) or content.decode(errors="replace")
        error = error.get("error", error) if isinstance(error, dict) else error
        fields = error if isinstance(error, dict) else {}
        said = fields.get("message") or fields.get("detail") or error
        message = "" if status == 401 else self._quote(str(said))  # a 401 may quote part of the key
        if fields.get("code") == "insufficient_quota":
            return Refusal(402, message)
        if fields.get("code") in ("content_filter", "content_policy_violation", "invalid_prompt"):
            return Fault(faults.FILTERED)
        if "output limit was reached" in message:
            return ThinkingCut()
        if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
            cause = faults.RATE_LIMITED if status == 429 else faults.SERVER_ERROR
            return Fault(cause, f"HTTP {status}: {message}", retry_after=retry_after(response.headers))
        return Refusal(status, message)

    def _quote(self, message: str) -> str:
        key = self._credentials.key
        words = (message.replace(key, "[key]") if key else message).split()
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
    """The seconds that a reply asks to wait. Some servers give a fraction, which the standard does not foresee."""
    value = headers.get("retry-after", "")
    if re.fullmatch(r"\d+\.\d+", value):
        return float(value)
    try:
        return urllib3.Retry(retry_after_max=sys.maxsize).parse_retry_after(value)
    except urllib3.exceptions.InvalidHeader:
        return None


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
