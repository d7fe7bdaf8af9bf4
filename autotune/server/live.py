"""What a running vLLM server says of itself, in /v1/models, /version and /metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, Field, ValidationError

from autotune.server.endpoint import VLLM, Endpoint, EndpointError
from autotune.workload.readers.scrapes import Scrape, scrapes_in

_NAME = r"^[^-\s]"  # it becomes an argument of the engine, and must not read as a flag


@dataclass(frozen=True)
class ServerReport:
    """One server process. A saved page and Prometheus give only the scrape and the name that it serves."""

    place: str
    scrape: Scrape = field(default_factory=Scrape)
    served_names: tuple[str, ...] = ()  # what requests call the model
    model: str | None = None  # what it was started with
    max_model_len: int | None = None
    version: str | None = None
    adapters: tuple[str, ...] = ()


class _ModelCard(BaseModel):
    id: str = Field(pattern=_NAME)
    root: str | None = Field(None, pattern=_NAME)
    parent: str | None = None
    owned_by: str | None = None
    max_model_len: int | None = None


class _ModelList(BaseModel):
    data: list[_ModelCard]


def ask_servers(addresses: Sequence[str]) -> list[ServerReport]:
    endpoints = {each.url: each for each in (Endpoint(address, VLLM) for address in addresses)}
    return [ask_server(endpoint) for endpoint in endpoints.values()]


def ask_server(endpoint: Endpoint) -> ServerReport:
    try:
        cards = _ModelList.model_validate(endpoint.get_json("/v1/models")).data
    except ValidationError:
        cards = []
    if not (bases := [card for card in cards if not card.parent]):
        raise endpoint.other_service("/v1/models lists no model")
    first, scrape = bases[0], scrape_server(endpoint)
    if not (scrape.models or (first.owned_by == "vllm" if first.owned_by else first.max_model_len)):
        raise endpoint.other_service("neither /v1/models nor /metrics is as vLLM writes it")
    if len({card.root or card.id for card in bases}) > 1:
        names = endpoint.quoted(", ".join(card.id for card in bases))
        raise EndpointError(
            f"{endpoint.url} serves several models ({names}), so it is a router.",
            "Give --server the address of each of one model's pods.",
        )
    return ServerReport(
        place=endpoint.url,
        scrape=scrape,
        served_names=tuple(dict.fromkeys(card.id for card in bases)),
        model=first.root,
        max_model_len=first.max_model_len,
        version=_version(endpoint),
        adapters=tuple(card.id for card in cards if card.parent),
    )


def scrape_server(endpoint: Endpoint) -> Scrape:
    """Empty under --disable-log-stats, and behind a gateway that passes on only /v1."""
    try:
        return scrapes_in(endpoint.get("/metrics").splitlines(), endpoint.url)[0]
    except EndpointError as error:
        if error.status != 404:
            raise
        return Scrape()


def _version(endpoint: Endpoint) -> str | None:
    try:
        version = endpoint.get_json("/version").get("version")
    except EndpointError as error:
        if error.status != 404:
            raise
        return None
    return endpoint.quoted(version) if isinstance(version, str) else None
