"""HTTP as every cloud's client needs it: bounded in time, retried, typed, and silent on secrets."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from msgspec.structs import replace

from gpu_tui import __version__
from gpu_tui.base.errors import Failed, Failure, GpuTuiError
from gpu_tui.base.text import printable
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.clouds.failures import NETWORK, PROXY, TRANSIENT, TRY_LATER
from gpu_tui.clouds.network import connection_failure, proxy_hint, proxy_variable

Reply = TypeVar("Reply")
Signer = Callable[[requests.PreparedRequest], Mapping[str, str]]

TIMEOUT_S = 90.0  # for one question, with all its calls, pages and retries
CALL_TIMEOUT_S = 30.0
FIRST_PAUSE_S = 0.5
POLL_S = 3.0
ATTEMPTS = 4
MAX_PAGES = 200
_PASSING = (408, 429, 500, 502, 503, 504)
_TRY_AGAIN = "Check this computer's network and the cloud's status page, then try again."
_MAY_BE_DONE = "It may have taken effect anyway. See `status` before you ask again."


class Refused(Failed):
    """The cloud answered, with an error."""

    def __init__(self, failure: Failure, status: int) -> None:
        super().__init__(failure)
        self.status = status


class Http:
    """The calls that answer one question. They share a deadline, so make a new one for the next."""

    def __init__(self, cloud: Cloud, timeout_s: float | None = None) -> None:
        self.cloud = cloud
        self.deadline = time.monotonic() + (timeout_s or TIMEOUT_S)
        self._secrets: list[str] = []
        self._proxy = ""  # the variable that the latest call went by
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"gpu-tui/{__version__}"

    def secret(self, value: str, source: str) -> str:
        """Note a value that no error may show, and make sure that a header can carry it."""
        value = value.strip()
        if not (value.isascii() and value.isprintable()):
            raise self.bad_login(
                f"{source} holds a line break or another character that no token has.",
                "Copy it again.",
            )
        return self.hide(value)

    def hide(self, value: str) -> str:
        if value and value not in self._secrets:
            self._secrets.append(value)
        return value

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return printable(text)

    def bad_login(self, message: str, hint: str) -> Failed:
        return Failed(Failure(self.redact(message), hint, kind="auth"))

    def explained(self, text: str) -> Failure:
        return self.cloud.explain(self.redact(text)[:4000])

    def begin(self, url: str, *, direct: bool = False) -> float:
        """Return the timeout for a call to `url`, and note its proxy for any error to name."""
        self._proxy = "" if direct else proxy_variable(url)
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise self.too_slow()
        return min(left, CALL_TIMEOUT_S)

    def pause(self, awaited: str) -> None:
        """Sleep between two polls of a change, or raise if there is no time for another."""
        if time.monotonic() + 2 * POLL_S >= self.deadline:
            raise GpuTuiError(
                f"{self.cloud.title} has not finished {awaited} in time.",
                "It may still do so. See `status` before you ask again.",
            )
        time.sleep(POLL_S)

    def too_slow(self) -> GpuTuiError:
        route = f", through the proxy in {self._proxy}" if self._proxy else ""
        return GpuTuiError(
            f"{self.cloud.title} did not answer in time{route}.",
            proxy_hint(self._proxy) if self._proxy else _TRY_AGAIN,
            kind=NETWORK,
        )

    def unreachable(self, url: str, error: Exception) -> GpuTuiError:
        subject = self.redact(f"{self.cloud.title} cannot be reached at {url}")
        return connection_failure(subject, error, self._proxy, _TRY_AGAIN)

    def incomplete(self, reason: str) -> GpuTuiError:
        return GpuTuiError(
            f"{self.cloud.title}'s list is incomplete: {printable(reason)}.", "Try again later."
        )

    def send(
        self,
        url: str,
        sign: Signer | None = None,
        method: str = "GET",
        *,
        direct: bool = False,
        repeatable: bool = True,
        **options: Any,
    ) -> requests.Response:
        """Return the reply to a call, which is tried again after a passing failure.

        One that is not `repeatable` is sent again only if the cloud has said that it did nothing.
        A `direct` one goes through no proxy.
        """

        # As `auth`, this sees the final URL, and keeps ~/.netrc from replacing our credentials.
        def signed(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers.update(sign(request) if sign else {})
            return request

        for attempt in range(1, ATTEMPTS + 1):
            pause = FIRST_PAUSE_S * 2 ** (attempt - 1)
            try:
                response = self._session.request(
                    method,
                    url,
                    auth=signed,
                    timeout=self.begin(url, direct=direct),
                    proxies={"http": "", "https": "", "all": ""} if direct else None,
                    allow_redirects=False,
                    **options,
                )
            except requests.Timeout:
                problem = self.too_slow()
            except (OSError, ValueError) as error:  # a bad URL or CA file comes unwrapped
                problem = self.unreachable(url, error)
                if repeatable and not isinstance(error, requests.ConnectionError):
                    break
            else:
                if response.status_code < 300:
                    return response
                problem = refusal = self._refusal(response)
                if refusal.failure.kind != TRANSIENT:
                    break
                pause = max(pause, _retry_after(response))
            if not (repeatable or _did_nothing(problem)):
                raise GpuTuiError(problem.message, _MAY_BE_DONE, problem.detail)
            if attempt == ATTEMPTS or time.monotonic() + pause >= self.deadline:
                break
            time.sleep(pause)
        raise problem

    def read(self, response: requests.Response, model: type[Reply]) -> Reply:
        try:
            return msgspec.json.decode(response.content, type=model, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise GpuTuiError(
                f"{self.cloud.title}'s reply to {_call(response)} is not valid: "
                f"{self.redact(str(error))}.",
                "Try again later. If it stays so, check for a proxy, or upgrade gpu-tui.",
            ) from None

    def pages(self, fetch: Callable[[str], tuple[list[Reply], str]]) -> list[Reply]:
        """`fetch` takes a cursor, at first empty, and gives a page and the next cursor, if any."""
        items: list[Reply] = []
        cursor = ""
        for _ in range(MAX_PAGES):
            page, cursor = fetch(cursor)
            items += page
            if not cursor:
                return items
        raise self.incomplete(f"it had not ended after {MAX_PAGES} pages")

    def _refusal(self, response: requests.Response) -> Refused:
        try:
            said = ", ".join(dict.fromkeys(_texts(response.json())))
        except requests.JSONDecodeError:
            said = response.text.strip()
        status = response.status_code
        if status == 407 and self._proxy:
            message = f"The proxy in {self._proxy} wants a user and password that it accepts."
            return Refused(Failure(message, proxy_hint(self._proxy), kind=PROXY), status)
        failure = self.explained(
            f"{self.cloud.title} answered {status} to {_call(response)}: {said or response.reason}"
        )
        # The words decide, and the status only where we do not know them.
        if failure.kind == TRANSIENT or (status in _PASSING and not failure.kind):
            wait = _retry_after(response)
            hint = f"Try again in {wait:.0f}s." if wait else TRY_LATER
            failure = replace(failure, hint=hint, kind=TRANSIENT)
        return Refused(failure, status)


def _did_nothing(problem: GpuTuiError) -> bool:
    return isinstance(problem, Refused) and problem.status < 500 and problem.status != 408


def _call(response: requests.Response) -> str:
    return f"{response.request.method} {urlsplit(response.url).path}"


def _texts(value: Any) -> Iterator[str]:
    """The strings in an error's JSON, whichever shape the cloud gives it."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _retry_after(response: requests.Response) -> float:
    """Seconds or a date. Anything else leaves the pause to us."""
    asked = response.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return float(asked)
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    return 0.0


def unless_missing(call: Callable[[], Reply]) -> Reply | None:
    try:
        return call()
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return None
