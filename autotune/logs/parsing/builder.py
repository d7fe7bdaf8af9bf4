"""An engine start while its lines are still being read."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from autotune.core.candidate import Bucket, Phase
from autotune.logs.parsing.passes import Passes
from autotune.logs.parsing.scan import Hit
from autotune.logs.start import Activity, Failure, Unwarmed

MOST_NAMES = 512  # processes, variables or benchmark runs that one start keeps


class Stage(IntEnum):
    NONE = 0
    LAUNCH = 1
    BANNER = 2
    LOAD = 3
    MEMORY = 4
    WARMUP = 5
    FINISHED = 6
    READY = 7


@dataclass
class LoggedError:
    """An error, which counts as the start's failure unless the engine carries on."""

    kind: Failure
    line: str
    during: Activity | None
    secondary: bool = False  # it only says that another process failed


@dataclass
class StartBuilder:
    pod: str | None = None
    number: int = 0  # given once the log shows that something started
    stage: Stage = Stage.NONE
    reached: dict[str, Stage] = field(default_factory=dict)  # by process
    times: dict[str, float] = field(default_factory=dict)  # of milestones
    last_time: float | None = None

    facts: dict[str, Any] = field(default_factory=dict)  # fields of LoggedStart
    stated: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    unset: set[str] = field(default_factory=set)  # logged with another variable's value
    overwritten: dict[str, None] = field(default_factory=dict)
    defaults: dict[str, int] = field(default_factory=dict)
    features: dict[str, None] = field(default_factory=dict)
    model_kinds: dict[str, None] = field(default_factory=dict)
    secret_env: dict[str, str] = field(default_factory=dict, repr=False)
    clues: set[str] = field(default_factory=set)
    numbers: dict[str, float] = field(default_factory=dict)
    lines: dict[str, str] = field(default_factory=dict)

    ranges: dict[str, tuple[int, ...]] = field(default_factory=dict)
    lists: dict[Phase, tuple[Bucket, ...]] = field(default_factory=dict)
    captured_share: dict[Phase, float] = field(default_factory=dict)
    passes: dict[str, Passes] = field(default_factory=dict)  # by process
    bars: Passes = field(default_factory=Passes)  # redrawn progress bars carry no process label

    misses: list[Unwarmed] = field(default_factory=list)
    largest_misses: dict[tuple[Phase, int], Unwarmed] = field(default_factory=dict)  # once the list is full
    miss_keys: set[int] = field(default_factory=set)
    startup_misses: int = 0
    benchmarks: list[tuple[str, dict[str, float]]] = field(default_factory=list)

    fault: LoggedError | None = None
    frame: Activity | None = None  # what the latest traceback was doing
    excused: bool = False  # the next exception is a request's or a destructor's
    dead: bool = False
    closing: bool = False  # errors from here on are the noise of a shutdown

    _next: "StartBuilder | None" = None

    def successor(self) -> "StartBuilder":
        """The next start, which gathers what is printed before its first unmistakable line."""
        if self._next is None:
            self._next = StartBuilder(self.pod)
        return self._next

    def most(self, name: str, value: float) -> None:
        self.facts[name] = max(value, self.facts.get(name, value))

    def least(self, name: str, value: float) -> None:
        self.facts[name] = min(value, self.facts.get(name, value))

    def cite(self, topic: str, hit: Hit, back: int = 0) -> None:
        """Keep the first line on a topic as evidence."""
        if topic not in self.lines and len(self.lines) < MOST_NAMES:
            self.lines[topic] = hit.quote(back)

    def saw_cpu(self, hit: Hit) -> None:
        self.facts["on_cpu"] = True
        self.cite("cpu", hit)

    def mark(self, milestone: str, hit: Hit) -> None:
        if (time := hit.time) is not None:
            self.times[milestone] = time

    def advance(self, stage: Stage, process: str, time: float | None) -> None:
        if self.fault and self.fault.kind == "other" and not self.frame:
            self.carry_on()
        if stage > self.stage:
            if self.stage < Stage.FINISHED and (self.stage or stage < Stage.READY):
                self.startup_misses = len(self.misses)
            if stage >= Stage.FINISHED:
                self.carry_on()
            self.stage = stage
        if process in self.reached or len(self.reached) < MOST_NAMES:
            self.reached[process] = max(stage, self.reached.get(process, stage))
        if time is not None:
            self.times.setdefault("first", time)
            self.last_time = time

    def carry_on(self) -> None:
        """The engine is still working, so an earlier error was not fatal."""
        if not self.dead:
            self.fault = self.frame = None
