"""A model's config.json from the Hugging Face Hub, within a deadline of our own."""

import logging
from multiprocessing.pool import ThreadPool
from pathlib import Path

DEADLINE_SECONDS = 6.0  # a guess: ample for one small file, and short for a host that is offline


class HubError(Exception):
    """Why the Hub gave no config, as the end of a sentence."""


def fetch_config(repo_id: str, token: str | None = None) -> Path:
    """The local cache is asked first, so a model that was used before needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import disable_progress_bars, validate_repo_id  # type: ignore[attr-defined]

    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise HubError("it is not a valid Hugging Face id") from error
    cached = try_to_load_from_cache(repo_id, "config.json")
    if isinstance(cached, str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it reports every retry
    disable_progress_bars()
    # HF_HUB_ETAG_TIMEOUT overrides the client's timeout argument, and the client retries.
    # The pool's thread is a daemon, so one that is still waiting does not hold up the exit.
    failures: list[BaseException] = []
    with ThreadPool(1) as pool:
        download = pool.apply_async(
            hf_hub_download, (repo_id, "config.json"), {"token": token}, error_callback=failures.append
        )
        download.wait(DEADLINE_SECONDS)
    if not download.ready():
        raise HubError(f"the Hugging Face Hub did not answer within {DEADLINE_SECONDS:g} s")
    if failures:
        raise HubError(_reason(failures[0])) from failures[0]
    return Path(str(download.get()))


def _reason(error: BaseException) -> str:
    response = getattr(error, "response", None)
    if response is None:
        response = getattr(error.__cause__, "response", None)
    status = getattr(response, "status_code", None)
    if status in (401, 403):
        return "the Hugging Face Hub has no such model, or it is gated and needs HF_TOKEN"
    if status == 404:
        return "the Hugging Face Hub has no config.json under that name"
    return "the Hugging Face Hub could not be reached"
