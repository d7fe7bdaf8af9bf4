"""Running a workload through the stand-in's scheduler, and keeping the shapes so they can be priced often."""

import itertools
from collections import deque

import numpy as np

from autotune.core.candidate import PHASES
from tests.standin.scheduler import Request, Scheduler


def requests_of(workload, launch):
    """The requests that fit the model's length, each owned by its place among them."""
    settings, rules = launch.settings, launch.rules
    fitting = np.flatnonzero(workload.prompt_tokens + workload.output_tokens <= settings.max_model_len)
    prefixes = workload.prefixes if rules.prefix_caching else None
    requests = []
    for index in fitting.tolist():
        prompt, output = int(workload.prompt_tokens[index]), max(1, int(workload.output_tokens[index]))
        output = 1 if launch.family.pooling else output
        keys = _block_keys(prefixes, index, prompt, rules.block_size) if prefixes else ()
        requests.append(Request(prompt, output, keys, owner=len(requests)))
    return requests, fitting


def _block_keys(prefixes, index, prompt, block_size):
    chunks = prefixes.ids[prefixes.offsets[index] : prefixes.offsets[index + 1]]
    ends = np.arange(block_size, min(prompt, len(chunks) * prefixes.chunk_tokens) + 1, block_size)
    return (chunks[(ends - 1) // prefixes.chunk_tokens] << 24 | ends // block_size).tolist()


class Recording:
    """A run with a fixed number of requests in flight. Its steps do not depend on how long each takes."""

    def __init__(self, launch, workload, in_flight):
        requests, _ = requests_of(workload, launch)
        self.outputs = np.array([request.output for request in requests])
        self.sent, self.first, self.last = (np.zeros(len(requests), dtype=int) for _ in range(3))
        self.answers = {}  # what the scheduler asked of the buckets
        scheduler = Scheduler(launch.rules, lambda *batch: self._ask(launch, batch))
        self._first_alone = launch.is_plugin and bool(workload.batch_size) and not in_flight
        forwards = self._run(scheduler, deque(requests), in_flight or len(requests))
        self.preemptions = scheduler.preemptions
        self.shapes, self.shape_of, self.step_of = {}, {}, {}
        for phase, (shapes, shape_of, step_of) in forwards.items():
            self.shapes[phase] = np.array(list(shapes) or np.zeros((0, 3)), dtype=np.int64)
            self.shape_of[phase], self.step_of[phase] = np.array(shape_of, int), np.array(step_of, int)

    def holds_for(self, launch):
        """Whether the scheduler would have done the same under this launch's buckets."""
        if not self.answers:
            return True
        counts, lengths = np.array(list(self.answers)).T
        return launch.may_batch(counts, lengths).tolist() == list(self.answers.values())

    def _ask(self, launch, batch):
        if batch not in self.answers:
            self.answers[batch] = bool(launch.may_batch(batch[:1], batch[1:])[0])
        return self.answers[batch]

    def _run(self, scheduler, unsent, in_flight):
        forwards = {phase: ({}, [], []) for phase in PHASES}

        def note(phase, shape):
            shapes, shape_of, step_of = forwards[phase]
            shape_of.append(shapes.setdefault(shape, len(shapes)))
            step_of.append(number)

        for number in itertools.count():
            while in_flight and unsent:
                self.sent[unsent[0].owner] = number
                scheduler.add(unsent.popleft())
                in_flight -= 1
                if self._first_alone and not number:  # as in the latency benchmark
                    break
            if not scheduler.busy:
                break
            step = scheduler.step()
            for shape, _ in step.prompts:
                note("prompt", shape)
            if step.decode:
                note("decode", step.decode)
            for request in step.started:
                self.first[request.owner] = number
            for request in step.finished:
                self.last[request.owner] = number
                in_flight += 1
        self.steps = number
        return forwards
