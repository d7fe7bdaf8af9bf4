"""Measured studies without processes: the sweep's own loop, on the stand-in's law."""

from concurrent.futures import Future

from autotune.core.trial_job import TrialRun
from autotune.inputs.study_file import options_from
from autotune.sweep.analysis import Screener
from autotune.sweep.progress import Progress
from autotune.sweep.request import make_request
from autotune.sweep.trials.loop import TrialLoop
from tests.standin.truth import Truth
from tests.support import LLAMA_8B

SETUP = {"model": LLAMA_8B, "engine": "plugin-0.26", "device": "gaudi3", "mode": "measure"}
SMALL = {"input_len": 300, "output_len": 40, "batch_size": 6, "max_num_seqs": 8, "max_model_len": 1024}


def request_for(**options):
    return make_request(None, options_from(SETUP | options, "the test"))


def screener_for(request, effort=1.0):
    return Screener(request.spec, request.predictor(), request.trial_loads, effort=effort)


class Cards:
    """`alter(job, result)` may change what a start shows."""

    def __init__(self, request, noise=0.0, seed=0, slots=1, alter=None, truth=None):
        self.truth = truth or Truth(request.spec.model, request.workload, request.spec.load)
        self.trial_loads, self.noise, self.seed, self.slots = request.trial_loads, noise, seed, slots
        self.alter = alter or (lambda job, result: result)
        self.jobs = []

    def submit(self, job):
        self.jobs.append(job)
        loads = (*self.trial_loads, *filter(None, [job.rate_load]))
        result = self.truth.result(job.candidate, loads, self.noise, f"{self.seed} {job.number}")
        result = self.alter(job, result.but(stressed=job.stress))
        future = Future()
        future.set_result(TrialRun(result, result.startup_seconds or 1.0, attempts=job.max_attempts))
        return future

    def close(self):
        pass


def run_trials(request, cards, screener=None):
    loop = TrialLoop(request, screener or screener_for(request, effort=0), (), lambda trial: None, Progress())
    loop.run(cards)
    return loop


def at_speed(result, tokens_per_second):
    point = result.loads[0].but(output_tokens_per_second=tokens_per_second, iteration_seconds=())
    return result.but(output_tokens_per_second=tokens_per_second, loads=(point, *result.loads[1:]))
