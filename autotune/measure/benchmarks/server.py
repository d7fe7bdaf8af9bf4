"""`vllm serve` on loopback, supervised from launch to stop."""

import asyncio
import http.client
import json
import random
import re
import socket
import time
from array import array
from collections.abc import Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

from autotune.core.errors import RunError
from autotune.core.result import LoadPoint
from autotune.core.traffic import TrialLoad
from autotune.engine.layout import is_pooling
from autotune.logs.start import LoggedStart
from autotune.measure.benchmarks.client import Client, RequestFailed, embedding_request, streaming_request
from autotune.measure.benchmarks.prompts import prompts_for
from autotune.measure.benchmarks.timings import load_point, stall_seconds
from autotune.measure.failure import EngineFailure, quote
from autotune.measure.host.claims import claim
from autotune.measure.process.commands import LOOPBACK, serve_command
from autotune.measure.process.engine_process import POLL_SECONDS, EngineProcess, running
from autotune.measure.process.launch import Launch
from autotune.measure.results import known_misses, source_of
from autotune.workload.arrivals import arrival_times

T = TypeVar("T")
_PORTS = range(20000, 30000)  # below the ports that the kernel hands out, which vLLM uses internally
_HTTP_SECONDS = 2.0  # on loopback; short, because the watchdog waits meanwhile
_LAST_WORDS_SECONDS = 2.0  # a dying engine fails its requests before it logs why
_PREEMPTIONS = re.compile(r"^vllm:num_preemptions(?:_total)?(?:\{.*\})? (\S+)$", re.MULTILINE)


class EngineServer:
    def __init__(self, engine: EngineProcess, port: int) -> None:
        self.engine = engine
        self.url = f"http://{LOOPBACK}:{port}"
        self.model = engine.launch.candidate.settings.model
        self.startup_seconds = 0.0
        key = engine.launch.secrets.get("VLLM_API_KEY")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._port = port
        self._trial_loads_sent = 0

    def start(self) -> LoggedStart:
        """What the log says so far."""
        return self.engine.log.start()

    def wait_until_ready(self) -> None:
        while self._get("/health") is None and self._get("/v1/models") is None:
            self.engine.require_running()
            waited = time.monotonic() - self.engine.launched
            time.sleep(min(max(POLL_SECONDS, waited / 100), 1.0))
        self.startup_seconds = time.monotonic() - self.engine.launched
        with suppress(ValueError, LookupError, TypeError):  # --served-model-name changes it
            self.model = str(json.loads(self._get("/v1/models") or "")["data"][0]["id"])
        self.engine.log.catch_up()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` under the watchdog. A failed request ends the server."""
        try:
            return asyncio.run(self._watched(work))
        except RequestFailed as failed:
            raise self._why(failed) from failed

    def send(self, trial_load: TrialLoad, vocab: int, seed: int = 0) -> LoadPoint:
        """Stream a trial load's requests. No prefix is shared with an earlier one."""
        load, workload = trial_load.load, trial_load.workload
        self._trial_loads_sent += 1
        prompts = prompts_for(workload, vocab, seed, salt=self._trial_loads_sent)
        pooling = is_pooling(self.engine.launch.candidate.settings)
        requests = [
            embedding_request(self.model, prompt)
            if pooling
            else streaming_request(self.model, prompt, max(1, output))
            for prompt, output in zip(prompts, workload.output_tokens.tolist(), strict=True)
        ]
        token_times = array("d")

        def on_token(now: float) -> None:
            token_times.append(now)
            self.count_answer(now)

        client, candidate = Client(self.url, self.headers, on_token), self.engine.launch.candidate
        misses_before, preemptions_before = self.start().unwarmed_under_traffic, self._preemptions()
        if load.kind in ("rate", "trace"):
            self.run(client.on_schedule(requests, arrival_times(workload, load, seed).tolist()))
        else:
            in_flight = len(requests) if load.kind == "full" else max(1, int(load.value or 1))
            self.run(client.in_turn(requests, in_flight))
        self.engine.log.catch_up()
        misses = known_misses(candidate, _growth(misses_before, self.start().unwarmed_under_traffic))
        return load_point(load, source_of(candidate), client.answers).but(
            unwarmed_shapes=misses,
            stall_seconds=None if misses is None else stall_seconds(client.answers, token_times, misses),
            preemptions=_growth(preemptions_before, self._preemptions()),
        )

    async def _watched(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=4 * POLL_SECONDS))[0]:
                await asyncio.to_thread(self.engine.require_running)  # or it would delay the tokens' times
            return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def _why(self, failed: RequestFailed) -> RunError:
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        while self.engine.exit_code is None and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if self.engine.exit_code is not None:
            return self.engine.died()
        alive = self._get("/health") is not None
        cause = f"A request failed: {quote(self.engine.log.redact(str(failed)))}"
        return self.engine.explain(EngineFailure("bad_output" if alive else "crash", cause))

    def count_answer(self, now: float) -> None:
        self.engine.answers += 1

    def _preemptions(self) -> int | None:
        counts = _PREEMPTIONS.findall(self._get("/metrics") or self._get("/metrics/") or "")
        return round(sum(map(float, counts))) if counts else None

    def _get(self, path: str) -> str | None:
        """http.client reads no proxy variable and follows no redirect."""
        connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=_HTTP_SECONDS)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", path, headers=self.headers)
            if (response := connection.getresponse()).status == 200:
                return response.read().decode(errors="replace")
        return None


@contextmanager
def ready_server(launch: Launch) -> Iterator[EngineServer]:
    with (
        _free_port() as port,
        running(launch, serve_command(launch.candidate, launch.bench, port)) as engine,
    ):
        server = EngineServer(engine, port)
        server.wait_until_ready()
        engine.require_gaudi()
        if failure := engine.strayed():
            engine.require_running()
            raise failure
        yield server


@contextmanager
def _free_port() -> Iterator[int]:
    """Claimed for the whole start, because the engine binds it only after its slow imports."""
    for port in random.SystemRandom().sample(_PORTS, 200):
        if holder := claim(f"port-{port}"):
            with holder:
                if _can_bind(port):
                    yield port
                    return
    raise RunError(
        f"No port from {_PORTS[0]} to {_PORTS[-1]} is free on {LOOPBACK}.", "Check the host's network."
    )


def _can_bind(port: int) -> bool:
    with socket.socket() as trial, suppress(OSError):
        trial.bind((LOOPBACK, port))
        return True
    return False


def _growth(before: int | None, after: int | None) -> int | None:
    return None if before is None or after is None else after - before
