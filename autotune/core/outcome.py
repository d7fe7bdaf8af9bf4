"""What a study holds: its trials, and the conclusions drawn from them."""

import math
from typing import Literal

from pydantic import AliasChoices, Field, computed_field

from autotune.core.candidate import Bucket, Candidate, Phase, Strategy
from autotune.core.messages.check import Check
from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Fields, Message
from autotune.core.record import Record
from autotune.core.result import Result, Source
from autotune.core.step_times import StepTimes

PICK_NAMES = ("recommended", "fastest-start", "max-throughput", "ranges")
SMALLEST_GAIN = 0.01  # of throughput: a few trials cannot resolve less, so the picks count it as equal
# A knob's throughput, warm-up seconds and GiB. Below these the screening cannot tell configs apart.
SMALLEST_SHIFTS = (0.002, 2.0, 0.02)
Purpose = Literal["baseline", "named", "explore", "confirm"]
# The first three were varied. The engine ignores an `ignored` one; the last two could not be varied.
KnobCode = Literal["setting", "range", "placed_buckets", "ignored", "held", "fixed_by_cover"]
Direction = Literal["up", "down", "mixed", "none"]
KnobValue = bool | int | float | str | None
Difference = Literal["gain", "loss", "none", "too_noisy", "too_few_starts", "too_few_requests", "unknown"]
COARSEST_RESOLUTION = 0.05  # buckets gain about this much, so a study that cannot see it has shown nothing
_MOST_NOISE = 0.03  # between starts: above it, four repeats of each config do not reach that resolution
_UNDECIDED: dict[Difference, tuple[str, str]] = {
    "too_noisy": (
        "too noisy to tell",
        "Stop other work on the host, and sweep again with a longer --load-duration or more --iterations.",
    ),
    "too_few_starts": ("too few starts to tell", "Resume the study with more --trials."),
    "too_few_requests": ("too few requests to tell", "Give a workload with more requests."),
}


class Trial(Record):
    """One finished engine start."""

    number: int
    purpose: Purpose
    candidate: Candidate
    result: Result
    predicted: Result | None = None  # what the model said before this start
    seconds: float = 0.0
    log: str | None = None  # relative to the study folder
    host: str = ""
    cards: tuple[int, ...] = ()
    shared_host: bool = False
    attempts: int = 1


class Gain(Record):
    """Throughput over the baseline's, as a fraction: 0.05 is 5% more."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    significant: bool = False
    source: Source = "predicted"
    noise: float | None = None  # relative deviation between the starts of one config
    confirmed: bool = True  # False if it rests on the start that made the config a finalist
    sampling_error: float | None = None  # of a prediction: the margin that the trace's length leaves
    unstalled: float | None = None  # predicted: once a baseline that skips warm-up has compiled its shapes

    @property
    def resolution(self) -> float | None:
        """The smallest difference that would have been seen."""
        if self.low is None or self.high is None:
            return None
        return max((self.high - self.low) / 2, SMALLEST_GAIN)

    @property
    def difference(self) -> Difference:
        """Real from `SMALLEST_GAIN`, if the interval leaves out zero. None only if the interval is narrow."""
        if self.value is None:
            return "unknown"
        if self.value <= -SMALLEST_GAIN and self.high is not None and self.high < 0:
            return "loss"
        if self.value >= SMALLEST_GAIN and self.low is not None and self.low > 0:
            return "gain"
        unproven = self.value >= SMALLEST_GAIN and not self.confirmed
        if (self.resolution or math.inf) <= COARSEST_RESOLUTION and not unproven:
            return "none"
        if self.source == "predicted":
            return "too_few_requests"
        return "too_noisy" if (self.noise or 0) > _MOST_NOISE else "too_few_starts"

    @property
    def undecided(self) -> bool:
        return self.difference in _UNDECIDED

    @property
    def words(self) -> str:
        """For a difference that is neither a gain nor a loss."""
        if self.undecided:
            return _UNDECIDED[self.difference][0]
        return "no measurable difference" if self.difference == "none" else ""

    @property
    def advice(self) -> str:
        """What would decide it."""
        return _UNDECIDED[self.difference][1] if self.undecided else ""

    @property
    def seems_slower(self) -> bool:
        """A loss, or one that is too large to wave through although the study could not prove it."""
        return self.difference == "loss" or (self.undecided and (self.value or 0) < -COARSEST_RESOLUTION)


class SteadyTraffic(Record):
    """Equal requests, with a fixed number in flight."""

    concurrency: int
    prompt_tokens: int
    output_tokens: int
    shared_prefix_tokens: int = 0

    def __str__(self) -> str:
        shared = f" ({self.shared_prefix_tokens:,} shared)" if self.shared_prefix_tokens else ""
        lengths = f"{self.prompt_tokens:,} tokens in{shared} and {self.output_tokens:,} out"
        return f"{self.concurrency:,} at a time with {lengths}"


class WorstCase(Record):
    """Shares of the baseline's speed that a config loses on other traffic, once nothing compiles."""

    slowdown: float  # no steady traffic within the server's limits loses more
    traffic: SteadyTraffic  # the worst that was replayed
    traffic_slowdown: float  # what that traffic loses
    within_bound: bool  # of the study's --max-slowdown
    source: Source = "predicted"

    def __str__(self) -> str:
        bound = "" if self.within_bound else ", which is past --max-slowdown"
        return (
            f"On other traffic it is at most {self.slowdown:.1%} slower than the baseline{bound}. "
            f"The worst found, {self.traffic}, is {self.traffic_slowdown:.1%} slower ({self.source})."
        )


class ConfigSummary(Record):
    """A candidate with the best figures known for it."""

    name: str
    candidate: Candidate
    strategy: Strategy
    result: Result  # measured where it was started, else predicted
    predicted: Result | None = None
    gain: Gain | None = None
    workload_gains: dict[str, Gain] = {}  # on each workload of a mix alone; always predicted
    unsafe: tuple[Finding, ...] = ()  # why it can never be picked
    remarks: tuple[Message, ...] = ()
    starts: int = 0
    checked: Message = Message("unchecked", "")  # how it was checked, in a sentence
    worst_case: WorstCase | None = None  # None for the baseline, and where either cannot be predicted


class Screened(Record):
    """A point of the in-memory search. Always predicted."""

    strategy: Strategy
    params: dict[str, int] = {}
    buckets: int
    output_tokens_per_second: float
    warmup_seconds: float
    graph_memory_gib: float
    # Its warm-up is predicted to fit. Only a config that is replayed gets a verdict on its safety.
    fits_memory: bool = Field(default=True, validation_alias=AliasChoices("fits_memory", "safe"))
    on_front: bool = False
    requests_per_second: float | None = None  # within the latency targets, where the study has some

    @computed_field  # type: ignore[prop-decorator]
    @property
    def safe(self) -> bool:
        """The released name of `fits_memory`."""
        return self.fits_memory


class Knob(Record):
    """How far one setting moves each objective over its searched values. Always predicted."""

    name: str
    throughput: float  # a fraction
    warmup_seconds: float
    graph_memory_gib: float
    summary: str
    code: KnobCode = "setting"
    span: str = ""  # the values that were tried, in words, or why none was
    fields: Fields = {}
    # What raising it does to each of `shifts`. Empty where its values have no order, or it was not varied.
    directions: tuple[Direction, ...] = ()
    baseline_value: KnobValue = None  # None where the baseline does not use it
    best_value: KnobValue = None  # in the best config of its kind, under the rules of the picks

    @property
    def is_setting(self) -> bool:
        """Whether a user can set it. The size of a placed list follows from the bucket file."""
        return self.code != "placed_buckets"

    @property
    def shifts(self) -> tuple[float, float, float]:
        return self.throughput, self.warmup_seconds, self.graph_memory_gib

    @property
    def moves(self) -> tuple[bool, ...]:
        """For each of `shifts`, whether it is large enough to mention."""
        return tuple(abs(shift) >= least for shift, least in zip(self.shifts, SMALLEST_SHIFTS, strict=True))


class ShapeCount(Record):
    shape: Bucket
    count: float


class Outcome(Record):
    source: Source
    verdict: Message
    finished: bool = True
    baseline: ConfigSummary
    picks: dict[str, ConfigSummary] = {}  # a pick that no config can fill is absent, and `notes` says why
    others: tuple[ConfigSummary, ...] = ()  # named in the study file, or started but not picked
    screened: tuple[Screened, ...] = ()  # the front and a sample of the rest
    screened_count: int = 0
    knobs: tuple[Knob, ...] = ()
    shapes: dict[Phase, tuple[ShapeCount, ...]] = {}
    step_times: StepTimes | None = None  # from a probe, each beside the uncalibrated prediction
    zero_padding_tokens_per_second: float | None = None  # predicted
    noise: float | None = None  # relative deviation of throughput between engine starts
    notes: tuple[Message, ...] = ()


class DoctorReport(Record):
    """What `autotune doctor` found."""

    passed: bool
    checks: tuple[Check, ...] = ()
    cards: tuple[dict[str, str | int | float | bool | None], ...] = ()
    engine: str | None = None
    device: str | None = None
    versions: dict[str, str] = {}


class Verification(Record):
    """What `autotune verify` found for one candidate."""

    candidate_id: str
    source: Source
    passed: bool
    checks: tuple[Check, ...]
    date: str
