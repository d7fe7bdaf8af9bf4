"""Starts of the stand-in card, with what their logs would say, worked out in this process."""

import contextlib
import io

from autotune.core.trial_job import Observation
from tests.logs.lines import parse_log
from tests.standin.card import start_factors
from tests.standin.log import Log
from tests.standin.options import Options
from tests.standin.startup import Startup


def log_of(truth, candidate, slowness=1.0):
    settings, text = candidate.settings, io.StringIO()
    log = Log(Options(engine=settings.engine, device=settings.device))
    log.now = 1e9  # the rounding to whole seconds is then the same in every run
    with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
        Startup(truth.launch(candidate), log, slowness, 0, lambda stage: None).run()
    return text.getvalue()


def observe(truth, candidate, trial_loads, noise=0.0, seed=0):
    """What a measured trial reports: start-up figures come from the log, rounded as it rounds them."""
    result = truth.result(candidate, trial_loads, noise, seed)
    if result.ok:
        [start] = parse_log(log_of(truth, candidate, start_factors(noise, f"{seed} {candidate.id}")[1]))
        result = result.but(
            warmup_seconds=start.warmup_seconds,
            prompt_warmup_seconds=start.prompt_warmup_seconds,
            decode_warmup_seconds=start.decode_warmup_seconds,
            graph_memory_gib=start.warmup_memory_gib,
            memory=start.memory,
            warmup_marks=start.warmup_marks,
        )
    return Observation(candidate, result, trial_loads)
