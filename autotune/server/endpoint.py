"""GET requests to an address that the user gave. Every way that one can fail ends in one message."""

import gzip
import json
import os
import re
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from io import BytesIO
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from autotune.core.errors import InputError
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import shortened
from autotune.core.secrets import redact
from autotune.core.units import parse_seconds

TIMEOUT_VARIABLE = "AUTOTUNE_HTTP_TIMEOUT"
MAX_ANSWER_BYTES = 64 * 2**20
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1")
_QUOTED_CHARS = 200


class EndpointError(InputError):
    """`status` is that of the HTTP answer, if there was one."""

    def __init__(self, cause: str, fix: str = "", status: int | None = None) -> None:
        super().__init__(cause, fix)
        self.status = status


class AnswerTooLargeError(EndpointError):
    pass


@dataclass(frozen=True)
class Service:
    name: str
    flag: str
    token_variable: str
    example: str
    own_paths: str  # a pattern: people paste these with the address
    timeout_seconds: float


VLLM = Service(
    "vLLM",
    "--server",
    "VLLM_API_KEY",
    "http://localhost:8000",
    r"/v1(?:/models|(?:/chat)?/completions)?|/metrics|/version|/health",
    15,
)
PROMETHEUS = Service(
    "Prometheus",
    "--prometheus",
    "PROMETHEUS_TOKEN",
    "http://localhost:9090",
    r"/api/v1(?:/query(?:_range)?)?|/graph|/query",
    60,
)


class Endpoint:
    def __init__(self, address: str, service: Service) -> None:
        self.service, self.url = service, _base_url(address, service)
        stated = os.environ.get(TIMEOUT_VARIABLE)
        seconds = (stated and parse_seconds(stated, TIMEOUT_VARIABLE)) or service.timeout_seconds
        self._timeout = min(seconds, 86_400)
        # With no handler for redirects or errors, each answer comes back as it is.
        self._opener = OpenerDirector()
        direct = _LOOPBACK.fullmatch(urlsplit(self.url).hostname or "")
        for handler in (ProxyHandler({} if direct else None), HTTPHandler()):
            self._opener.add_handler(handler)
        self._opener.add_handler(HTTPSHandler())

    @property
    def headers(self) -> dict[str, str]:
        """The token, for this address alone. One that names its scheme, as `Basic ...`, keeps it."""
        if not (token := os.environ.get(self.service.token_variable, "").strip()):
            return {}
        if not (token.isascii() and token.isprintable()):
            cause = (
                f"{self.service.token_variable} holds a line break or another character that no token has."
            )
            raise InputError(cause, "Export the token alone.")
        return {"Authorization": token if re.match("(?i)(basic|bearer) ", token) else f"Bearer {token}"}

    def get(self, path: str, query: Mapping[str, str] | None = None) -> str:
        asked, deadline = self.url + path, time.monotonic() + self._timeout
        url = f"{asked}?{urlencode(query)}" if query else asked
        for _ in range(_MOST_REDIRECTS + 1):
            status, location, text = self._exchange(url, asked, deadline)
            if status == 200:
                return text
            if status not in _REDIRECTS or not location:
                raise self._refusal(asked, status, text)
            url = self._redirected(url, location, asked)
        raise EndpointError(f"{asked} redirects more than {_MOST_REDIRECTS} times.", self._give_address)

    def get_json(self, path: str, query: Mapping[str, str] | None = None) -> dict[str, Any]:
        text = self.get(path, query)
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise self.other_service(f"{path} answers with something other than a JSON object")
        return document

    def other_service(self, sign: str, status: int | None = None) -> EndpointError:
        cause = f"{self.url} is not a {self.service.name} server: {sign}."
        return EndpointError(cause, self._give_address, status)

    def quoted(self, text: str) -> str:
        """Another program's words, which may echo the token."""
        token = self.headers.get("Authorization", "").partition(" ")[2]
        words = redact(text[: 50 * _QUOTED_CHARS], [token] if token else [])
        return shortened(one_line(" ".join(words.split())), _QUOTED_CHARS)

    @property
    def _give_address(self) -> str:
        return f"Give {self.service.flag} the address of {self.service.name}, such as {self.service.example}."

    def _exchange(self, url: str, asked: str, deadline: float) -> tuple[int, str | None, str]:
        request = Request(url, headers={"Accept-Encoding": "gzip", **self.headers})
        try:
            with self._opener.open(request, timeout=max(deadline - time.monotonic(), 0.01)) as response:
                body = _body(response, asked, deadline)
                return response.status, response.headers["Location"], body.decode("utf-8-sig", "replace")
        except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
            reason = getattr(error, "reason", None)
            through = " through the proxy (see no_proxy)" if request.host != urlsplit(url).netloc else ""
            raise self._failure(asked + through, reason if isinstance(reason, OSError) else error) from error

    def _failure(self, asked: str, error: Exception) -> EndpointError:
        if isinstance(error, TimeoutError):
            return EndpointError(
                f"{asked} timed out: no whole answer came within {self._timeout:g} s.",
                f"Try again, or allow longer with {TIMEOUT_VARIABLE}=2m.",
            )
        if isinstance(error, ConnectionResetError | BrokenPipeError | EOFError):
            cause = f"{asked} closed the connection before its answer was whole."
            return EndpointError(cause, "Check that the server is still running, and try again.")
        if isinstance(error, HTTPException | gzip.BadGzipFile | zlib.error):
            return EndpointError(
                f"{asked} gave an answer that is cut off or is not HTTP.", self._give_address
            )
        trust = " For a private authority, set SSL_CERT_FILE." if hasattr(error, "verify_code") else ""
        return EndpointError(
            f"Cannot reach {asked}: {self.quoted(getattr(error, 'strerror', None) or str(error))}.",
            f"Check the address and the port, and that the server has finished starting.{trust}",
        )

    def _refusal(self, asked: str, status: int, text: str) -> EndpointError:
        variable = self.service.token_variable
        if status in (401, 403):
            why = f"it refuses the token in {variable}" if self.headers else "it wants a token"
            fix = f"Export the right one as {variable}; it is never stored."
            return EndpointError(f"{asked} answered {status}: {why}.", fix, status)
        if status in (404, 405):
            return self.other_service(f"{asked.removeprefix(self.url)} answered {status}", status)
        said = self.quoted(_complaint(text)).rstrip(".")
        fix = "Look at its log, and try again when it is healthy." if status >= 429 else self._give_address
        return EndpointError(f"{asked} answered {status}{f': {said}' if said else ''}.", fix, status)

    def _redirected(self, url: str, location: str, asked: str) -> str:
        """Only within the server, or from its http to its https: the token goes along."""
        try:
            target = urljoin(url, location)
            here, there = urlsplit(url), urlsplit(target)
            moves = (here.scheme, here.port, there.scheme, there.port)
        except ValueError:
            raise self.other_service("it redirects to something that is no address") from None
        if here.hostname == there.hostname and moves[2:] in (moves[:2], ("https", moves[1])):
            return target
        elsewhere = self.quoted(f"{there.scheme}://{there.netloc.rpartition('@')[2]}{there.path}")
        raise EndpointError(
            f"{asked} redirects to another address, {elsewhere}, which was not followed.",
            f"If that is {self.service.name}, give it to {self.service.flag}. "
            f"If it is a login page, export a token as {self.service.token_variable}.",
        )


def _base_url(address: str, service: Service) -> str:
    text, fix = address.strip(), f"Write it like {service.example}."
    if re.search(r"[@?#]", text):  # not quoted: it may hold a secret, and a study stores its command
        raise InputError(
            f"The address of {service.flag} holds a user name, a password or a query.",
            f"Give the plain address, and export a token as {service.token_variable}.",
        )
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", text):
        raise InputError(f"{service.flag} {shortened(text, 80)!r} is not an HTTP address.", fix)
    path = re.sub(f"(?:{service.own_paths})$", "", parts.path.rstrip("/"))
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def _body(response: HTTPResponse, asked: str, deadline: float) -> bytes:
    body = bytearray()
    while len(body) + (response.length or 0) <= MAX_ANSWER_BYTES and (piece := response.read1(2**20)):
        body += piece
        if time.monotonic() > deadline:  # a socket's own timeout starts again with each byte
            raise TimeoutError
    size = len(body) + (response.length or 0)
    if size <= MAX_ANSWER_BYTES and response.length:
        raise EOFError
    if size <= MAX_ANSWER_BYTES and response.headers["Content-Encoding"] == "gzip":
        body = bytearray(gzip.GzipFile(fileobj=BytesIO(body)).read(MAX_ANSWER_BYTES + 1))
    if max(size, len(body)) > MAX_ANSWER_BYTES:
        cause = f"The answer of {asked} is larger than the limit of {MAX_ANSWER_BYTES / 2**20:g} MiB."
        raise AnswerTooLargeError(cause, "Check that this is the right address.")
    return bytes(body)


def _complaint(text: str) -> str:
    """The reason in an error answer, as vLLM, FastAPI and Prometheus write it. A web page has none."""
    try:
        said = json.loads(text)
    except (ValueError, RecursionError):
        return "" if text.lstrip().startswith("<") else text
    while isinstance(said, dict):
        said = said.get("error") or said.get("message") or said.get("detail") or ""
    return str(said)
