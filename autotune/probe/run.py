"""One `autotune probe`: look at the server, say what will be sent, time its buckets and save them."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autotune.core.errors import AutotuneError, RunError
from autotune.core.messages.check import Check
from autotune.core.messages.message import Message
from autotune.core.messages.wording import plural
from autotune.core.step_times import IdleServer, StepTimes
from autotune.inputs.resolve import Setup
from autotune.measure.benchmarks.client import RequestFailed, RequestRefused
from autotune.predict.calibration.factors import Calibration
from autotune.predict.calibration.files import save_calibration
from autotune.predict.calibration.from_probe import with_step_times
from autotune.predict.cost.served_model import served_model
from autotune.probe import remarks
from autotune.probe.http_target import HttpTarget
from autotune.probe.timing import BucketTimer
from autotune.server.endpoint import Endpoint
from autotune.server.live import ask_server, scrape_server
from autotune.verify.copying import check_copying
from autotune.verify.vectors import check_neighbours

_CHECK_SHARE, _CHECK_SECONDS = (
    0.15,
    15.0,
)  # the lesser is kept for the check of its answers
_PATIENCE_SHARE = 0.5  # of the time limit: a compile can take minutes
_GLANCES, _GLANCE_SECONDS = 3, 0.25  # light traffic is not in flight at every moment
_GOODBYE_SECONDS = 1.0


class InterruptedProbeError(RunError):
    exit_code = 130


@dataclass
class ProbeOutcome:
    times: StepTimes
    seconds: float
    output: Path | None = None  # None if nothing was measured
    coherence: Check | None = None
    notes: list[Message] = field(default_factory=list)
    error: AutotuneError | None = None  # what cut it short


class ServerProbe:
    def __init__(self, endpoint: Endpoint, setup: Setup, seconds: float, allow_busy: bool) -> None:
        self._endpoint, self._setup, self._seconds, self._allow_busy = endpoint, setup, seconds, allow_busy
        self._report = ask_server(endpoint)
        self._coherence: Check | None = None

    def run(self, output: Path, announce: Callable[[str], object]) -> ProbeOutcome:
        setup, endpoint = self._setup, self._endpoint
        plan, vocab = setup.predictor.plan(setup.candidate), setup.predictor.model.vocab
        name = self._report.served_names[0]
        server = IdleServer(
            endpoint.url, endpoint.headers, name, setup.candidate, plan.kv_blocks, lambda _: None
        )
        target = HttpTarget(server, vocab, plan.layout.pooling, self._is_busy)
        timer = BucketTimer(setup.predictor, plan, target)
        self._require_idle()
        for note in remarks.before(endpoint.url, self._report, timer, self._seconds, self._allow_busy):
            announce(note)
        began = target.now()
        error = asyncio.run(self._measure(target, timer, name))
        times, notes = remarks.after(setup, self._report, timer, self._coherence, cut_short=bool(error))
        outcome = ProbeOutcome(times, target.now() - began, None, self._coherence, notes)
        if times.shapes:
            save_calibration(self._calibration(times), output)
            outcome.output = output
        elif not error:
            cause = f"{endpoint.url} is too slow: no bucket was timed twice within the time limit."
            error = RunError(cause, "Give a longer --time-limit.")
        if error:
            kept = f"The times of {plural(len(times.shapes), 'shape')} are kept in {output}."
            outcome.error = type(error)(
                f"{error.cause} {kept if times.shapes else 'Nothing was saved.'}", error.fix
            )
        return outcome

    def _calibration(self, times: StepTimes) -> Calibration:
        if times.source == "cpu":
            return Calibration(cpu_times=times)
        served = served_model(self._setup.candidate, self._setup.predictor.model)
        return Calibration(scope=served.scope, fits=with_step_times(served, {}, times))

    def _is_busy(self) -> bool:
        return not self._allow_busy and bool(scrape_server(self._endpoint).totals.get("in_flight"))

    def _require_idle(self) -> None:
        earlier = self._report.scrape
        for glance in range(0 if self._allow_busy or "in_flight" not in earlier.totals else _GLANCES):
            time.sleep(_GLANCE_SECONDS * bool(glance))
            now = scrape_server(self._endpoint)
            if (running := now.totals.get("in_flight")) or now.cumulative != earlier.cumulative:
                sign = (
                    f"{running:g} requests are running or waiting" if running else "it is answering requests"
                )
                raise RunError(
                    f"{self._endpoint.url} is busy: {sign}. A probe would slow them and be spoilt by them.",
                    "Take it out of the load balancer, or give --allow-busy.",
                )

    async def _measure(self, target: HttpTarget, timer: BucketTimer, name: str) -> AutotuneError | None:
        task = asyncio.ensure_future(self._time_and_check(target, timer, name))
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(RuntimeError, ValueError):  # only the main thread gets signals
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            await task
        except asyncio.CancelledError:
            with suppress(RequestFailed, asyncio.TimeoutError):
                await asyncio.wait_for(target.drop(), _GOODBYE_SECONDS)
            return InterruptedProbeError("The probe was interrupted.")
        except RequestFailed as failed:
            fix = (
                "Check that the model and the engine options are the server's own."
                if isinstance(failed, RequestRefused)
                else "Look at the server's log, and at VLLM_API_KEY if it wants a token."
            )
            said = self._endpoint.quoted(str(failed)).rstrip(".")
            return RunError(f"A request to {self._endpoint.url} failed: {said}.", fix)
        except AutotuneError as error:
            return RunError(error.cause, error.fix)
        return None

    async def _time_and_check(self, target: HttpTarget, timer: BucketTimer, name: str) -> None:
        """The check comes last, since its prompts would take the first compile."""
        deadline, patience = target.now() + self._seconds, _PATIENCE_SHARE * self._seconds
        timing = self._seconds - min(_CHECK_SHARE * self._seconds, _CHECK_SECONDS)
        await target.within(timer.run(timing), timing, patience)
        check = check_neighbours if timer.plan.layout.pooling else check_copying
        with suppress(asyncio.TimeoutError):
            found = await asyncio.wait_for(check(target, name), max(0.0, deadline - target.now()))
            self._coherence = found if found.passed else found.but(status="warned")
