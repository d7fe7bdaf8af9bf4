"""A started stand-in engine, one step at a time: pads each forward, prices it, and compiles new shapes."""

import functools
import math
import random

import numpy as np

from tests.standin.launch import EngineFailure
from tests.standin.scheduler import Scheduler


def start_factors(noise, seed):
    """How much longer this start's steps, and its warm-up, take than the law says."""
    dice = random.Random(f"start {seed}")
    return math.exp(dice.gauss(0, noise)), math.exp(dice.gauss(0, 3 * noise))


def forward_seconds(launch, phase, padded):
    """Device and host time of padded shapes (n x 3, or x 4 with a second block list), stalls apart."""
    seconds = launch.law.forward_seconds(phase, *padded.T)
    if launch.law.lazy:
        graphed = set(launch.graphs[phase])
        bare = np.array([shape not in graphed for shape in map(tuple, padded[:, :3].tolist())], dtype=bool)
        seconds = np.maximum(seconds, bare * launch.law.ungraphed_seconds) + bare * 1e-3
    return seconds


class Card:
    """`on_compile(phase, shape, padded)` hears of every shape that compiles under load."""

    def __init__(self, launch, slowness=1.0, on_compile=lambda *_: None, cold_phases=()):
        self.launch, self.slowness = launch, slowness
        self.on_compile, self.cold_phases = on_compile, cold_phases
        self.scheduler = Scheduler(launch.rules, functools.cache(self._may_batch))
        self.compiled = set()
        self.stall_seconds = 0.0
        self._known = {}

    def step(self):
        """Run one step. Returns it with its virtual seconds."""
        step = self.scheduler.step()
        self._check_chunks(step)
        seconds = self.launch.law.step_seconds + sum(self._run("prompt", shape) for shape, _ in step.prompts)
        if step.decode:
            seconds += self._run("decode", step.decode)
        return step, seconds * self.slowness

    def padded(self, phase, shape):
        """The shape that ran in place of this one."""
        return self._known[phase, shape][0]

    def _may_batch(self, count, longest):
        return bool(self.launch.may_batch([count], [longest])[0])

    def _is_news(self, shape, padded):
        """The engine's warning knows nothing of a decode's second block list."""
        warmed = self.launch.pad("decode", np.array([shape[:4]], dtype=np.int64))[1][0]
        seen = any(phase == "decode" and other[:3] == padded[:3] for phase, other in self.compiled)
        return not seen and (not warmed or "decode" in self.cold_phases)

    def _check_chunks(self, step):
        """Up to 0.26 a cached recurrent state cannot be resumed inside a block."""
        rules = self.launch.rules
        cut = (chunk.context % rules.block_size for _, chunks in step.prompts for chunk in chunks)
        if rules.cuts_at_blocks and self.launch.minor < 30 and any(cut):
            raise EngineFailure("crash", "AssertionError")

    def _run(self, phase, shape):
        if known := self._known.get((phase, shape)):
            return known[1]
        launch = self.launch
        rows, warmed = launch.pad(phase, np.array([shape], dtype=np.int64))
        padded, seconds = tuple(rows[0].tolist()), float(forward_seconds(launch, phase, rows)[0])
        launch.check_running(launch.law.workspace_gib(phase, *padded[:3]))
        self._known[phase, shape] = padded, seconds
        if (warmed[0] and phase not in self.cold_phases) or (phase, padded) in self.compiled:
            return seconds
        if len(padded) == 3 or self._is_news(shape, padded):
            self.on_compile(phase, shape[:3], padded[:3])
        self.compiled.add((phase, padded))
        stall = launch.law.stall_seconds(phase, *padded[:3])
        self.stall_seconds += stall
        return seconds + stall
