"""What a study holds: its trials, and the conclusions drawn from them."""

from typing import Literal

from autotune.core.candidate import Bucket, Candidate, Phase, Strategy
from autotune.core.messages.check import Check
from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Fields, Message
from autotune.core.record import Record
from autotune.core.result import Result, Source

PICK_NAMES = ("recommended", "fastest-start", "max-throughput", "ranges")


class Trial(Record):
    """One finished engine start."""

    number: int
    purpose: Literal["baseline", "named", "explore", "confirm"]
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


class ConfigSummary(Record):
    """A candidate with the best figures known for it."""

    name: str
    candidate: Candidate
    strategy: Strategy
    result: Result  # measured where it was started, else predicted
    predicted: Result | None = None
    gain: Gain | None = None
    unsafe: tuple[Finding, ...] = ()  # why it can never be picked
    remarks: tuple[Message, ...] = ()
    starts: int = 0
    checked: str = ""  # how it was checked, in a sentence


class Screened(Record):
    """A point of the in-memory search. Always predicted."""

    strategy: Strategy
    params: dict[str, int] = {}
    buckets: int
    output_tokens_per_second: float
    warmup_seconds: float
    graph_memory_gib: float
    safe: bool = True
    on_front: bool = False


class Knob(Record):
    """How far one setting moves each objective over its searched values. Always predicted."""

    name: str
    throughput: float  # a fraction
    warmup_seconds: float
    graph_memory_gib: float
    summary: str
    # The first three were varied. The engine ignores an `ignored` one; the last two could not be varied.
    code: Literal["setting", "range", "placed_buckets", "ignored", "held", "fixed_by_cover"] = "setting"
    span: str = ""  # the values that were tried, in words
    fields: Fields = {}


class ShapeCount(Record):
    shape: Bucket
    count: float


class Outcome(Record):
    source: Source
    verdict: str
    finished: bool = True
    baseline: ConfigSummary
    picks: dict[str, ConfigSummary] = {}  # a pick that no config can fill is absent, and `notes` says why
    others: tuple[ConfigSummary, ...] = ()  # named in the study file, or started but not picked
    screened: tuple[Screened, ...] = ()  # the front and a sample of the rest
    screened_count: int = 0
    knobs: tuple[Knob, ...] = ()
    shapes: dict[Phase, tuple[ShapeCount, ...]] = {}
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
