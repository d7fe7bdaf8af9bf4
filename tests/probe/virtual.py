"""A probe of the stand-in card in virtual time, with no server."""

import asyncio
import contextlib
import random

from autotune.core.candidate import Candidate
from autotune.engine.settings import default_settings
from autotune.predict.calibration.factors import Calibration
from autotune.predict.calibration.from_probe import with_step_times
from autotune.predict.cost.served_model import served_model
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.probe.target import SequencesEnded, Token
from autotune.probe.timing import BucketTimer
from autotune.workload.fixed import fixed_workload
from tests.standin.card import Card, start_factors
from tests.standin.launch import Launch
from tests.standin.scheduler import Request
from tests.support import LLAMA_8B

_REQUEST_SECONDS = 0.002  # between the API server and the engine
_RELEASE_SECONDS = 0.2


class TimeIsUp(Exception):
    pass


class VirtualTarget:
    """Every step's time is scattered by `jitter`."""

    def __init__(self, launch, limit, slowness=1.0, jitter=0.02, seed=0):
        self.card, self.limit, self.jitter = Card(launch, slowness), limit, jitter
        self.scheduler, self.clock, self.dice, self.running = (
            self.card.scheduler,
            0.0,
            random.Random(seed),
            [],
        )

    def now(self):
        return self.clock

    async def time_prompt(self, tokens):
        began, request = self.clock, Request(tokens, 1)
        self.scheduler.add(request)
        while not request.generated:
            self._step()
        return self.clock - began + _REQUEST_SECONDS

    async def start(self, prompts, output_tokens):
        for tokens in prompts:
            self.running.append(Request(tokens, output_tokens))
            self.scheduler.add(self.running[-1])
        while not self.running[-1].generated:
            await self.next_token()

    def lengths(self):
        return [request.prompt + self.scheduler.generated(request) for request in self.running]

    async def next_token(self):
        first = self.running[0]
        if self.scheduler.generated(first) >= first.output:
            raise SequencesEnded
        self._step()
        return Token(self.clock, self.scheduler.generated(first))

    async def release(self):
        for request in self.running:
            if self.scheduler.generated(request) < request.output:
                self.scheduler.abort(request)
        self.running, self.clock = [], self.clock + _RELEASE_SECONDS

    def _step(self):
        self.clock += self.card.step()[1] * self.dice.lognormvariate(0, self.jitter)
        if self.clock > self.limit:
            raise TimeIsUp


def probe_virtually(launch, model, seconds=180, plan=None, **noise):
    """Returns the timer. `plan` is what the probe is told, if that is not the truth."""
    target = VirtualTarget(launch, seconds, **noise)
    timer = BucketTimer(Predictor(model, fixed_workload(1, 1, 1)), plan or launch.plan, target)
    with contextlib.suppress(TimeIsUp):
        asyncio.run(timer.run(seconds))
    assert not target.scheduler.preemptions
    return timer


def calibration_of(timer, model):
    served = served_model(timer.plan.candidate, model)
    return Calibration(scope=served.scope, fits=with_step_times(served, {}, timer.times))


def launch_of(name=LLAMA_8B, engine="plugin-0.26", env=None, staircase=1, **settings):
    model = load_model(name)
    sizes = {"max_model_len": 2048, "max_num_seqs": 8, "max_num_batched_tokens": 1024} | settings
    stated = default_settings(engine, model=name, model_shape=model, **sizes)
    return Launch(model, Candidate(settings=stated, env=env or {}), staircase)


def with_virtual_probe(truth, noise=0.0, seed=0):
    """An `alter` for `Cards`: a start that is asked to probe does, at that start's own speed."""

    def alter(job, result):
        if not (job.probe and result.ok):
            return result
        slowness = start_factors(noise, f"{seed} {job.number} {job.candidate.id}")[0]
        timer = probe_virtually(truth.launch(job.candidate), truth.model, slowness=slowness, seed=seed)
        return result.but(step_times=timer.times)

    return alter
