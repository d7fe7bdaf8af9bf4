"""Telling the release from a log: by its wording, its banner, and which releases regenerate its buckets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from autotune.core.candidate import PHASES, Candidate, Phase
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.bucketing.ranges import dimensions
from autotune.engine.detect import release_from_versions
from autotune.engine.releases import DEFAULT_RELEASE, RELEASES, Release, get_release, known_release
from autotune.engine.variables import CONTIGUOUS_PA, uses_contiguous_pa
from autotune.logs.config import logged_candidate, logged_kv_blocks, logged_settings
from autotune.logs.start import LoggedStart

# What a wording, a dimension or a strategy in the log says of the release.
_IMPLIES: dict[str, Callable[[Release], bool]] = {
    "habana_runner": lambda release: release.runner == "habana_runner",
    "hpu_runner": lambda release: release.runner == "hpu_runner",
    "pairs": lambda release: release.dimensions == 2,
    "triples": lambda release: release.dimensions == 3,
    "bars": lambda release: family_of(release).has_context_range,  # progress bars came with it
    "plugin": lambda release: release.is_plugin,
    "v0": lambda release: not release.v1,
    "DECODE_SEQ": lambda release: release.decode_in_tokens,
    "DECODE_BLOCK": lambda release: not release.decode_in_tokens,
    "PROMPT_SEQ": lambda release: "PROMPT_SEQ" in dimensions(release),
    "PROMPT_QUERY": lambda release: "PROMPT_QUERY" in dimensions(release),
    "exp": lambda release: "exp" in release.strategies,
    "pad": lambda release: "pad" in release.strategies,
}
_BY_FINISHING_LINE = {row.finished_at_line: row.id for row in RELEASES.values()}
# Setting one of these changes the lists, even at its default value.
_MATTER_WHEN_SET = ("VLLM_PROMPT_CTX_BUCKET_MAX", "VLLM_DECODE_BLOCK_BUCKET_MAX")


@dataclass(frozen=True)
class Identity:
    release: Release | None = None
    note: Message | None = None  # why the release is a guess, or not the banner's
    claimed: str | None = None  # by the banner
    plan: BucketPlan | None = None  # what the release makes of the logged settings
    regenerated: dict[Phase, bool] = field(default_factory=dict)  # for each list that the log holds whole
    settings_known: bool = False  # the log gives every setting that shapes buckets

    @property
    def exact(self) -> bool:
        return bool(self.regenerated) and all(self.regenerated.values())

    @property
    def overrules_banner(self) -> bool:
        return self.exact and self.release is not None and self.claimed not in (None, self.release.id)


def identify(start: LoggedStart) -> Identity:
    if start.other_platform:
        return Identity()
    claimed, note = release_from_versions({"vllm": start.version or ""})
    possible = _by_wording(start)
    if claimed is None and len(possible) == len(RELEASES):
        return Identity(note=note)
    # A log does not give the model's layers, on which these lists depend: a mismatch would prove nothing.
    named = get_release(claimed) if claimed else None
    if named and named.is_plugin and (known_release(named.id).inferred or "hybrid" in start.model_kinds):
        found = _tried(start, named, note, claimed)
        return found if found.exact else replace(found, regenerated={}, settings_known=False)
    by_line = _BY_FINISHING_LINE.get(int(start.numbers.get("finished_at_line", 0)))
    if claimed and (twins := [row for row in possible if row.vllm == RELEASES[claimed].vllm]):
        # Two releases may share a vLLM version, and then the wording settles it.
        if len(twins) == 1 and (start.version or "").startswith(twins[0].vllm):
            note = None
        claimed = by_line if by_line in [row.id for row in twins] else twins[-1].id
    ranked = _likeliest_first(possible, claimed, by_line)
    if ranked[0].id == claimed and (first := _tried(start, ranked[0], note, claimed)).exact:
        return first
    matching = [row for row in ranked if start.bucket_lists and _tried(start, row).exact]
    release = (matching or ranked)[0]
    if release.id != claimed:
        note = _why(
            start,
            release,
            claimed if matching else None,
            [release] if release.id == by_line else matching or ranked,
        )
    return _tried(start, release, note, claimed)


def _by_wording(start: LoggedStart) -> list[Release]:
    tests = [
        _IMPLIES[clue] for clue in (*start.clues, *start.ranges, start.strategy or "") if clue in _IMPLIES
    ]
    # A development build may mix the wordings of two releases: take those that fit most.
    scores = {release: sum(test(release) for test in tests) for release in RELEASES.values()}
    return [release for release, score in scores.items() if score == max(scores.values())]


def _likeliest_first(possible: list[Release], claimed: str | None, by_line: str | None) -> list[Release]:
    order = list(RELEASES)
    target = order.index(claimed or by_line or DEFAULT_RELEASE)
    return sorted(
        possible, key=lambda row: (row.id != claimed, row.id != by_line, abs(order.index(row.id) - target))
    )


def _why(
    start: LoggedStart, release: Release, overruled: str | None, fitting: list[Release]
) -> Message | None:
    names = [name for name, row in RELEASES.items() if row in fitting]
    if overruled:
        alike = f" So do {', '.join(name for name in names if name != release.id)}." if len(names) > 1 else ""
        return Message(
            "banner_overruled",
            f"The banner claims {overruled} (vLLM {start.version}), but the logged buckets are those of "
            f"{release.id}, which regenerates them exactly.{alike}",
        )
    if len(names) > 1:
        text = f"The log fits {len(names)} releases, from {names[0]} to {names[-1]}: using {release.id}."
        return Message("release_ambiguous", text)
    text = f"The log's wording is that of {release.id}, not of vLLM {start.version}."
    return Message("release_by_wording", text) if start.version else None


def _tried(
    start: LoggedStart, release: Release, note: Message | None = None, claimed: str | None = None
) -> Identity:
    """What the release makes of the log's settings, held against the log's lists."""
    logged = {phase: listed for phase in PHASES if (listed := getattr(start.bucket_lists, phase, ()))}
    plans = _plans(start, release)
    results = [{phase: getattr(plan, phase) == listed for phase, listed in logged.items()} for plan in plans]
    if not plans:
        return Identity(release, note, claimed)
    if plans[0].strategy == "file":  # made from the logged lists, so agreeing with them proves nothing
        return Identity(release, note, claimed, plans[0])
    best = max(range(len(plans)), key=lambda index: sum(results[index].values()))
    needed = {"max_model_len", "max_num_seqs", "max_num_batched_tokens"}
    known = needed <= logged_settings(start, release).keys() and bool(start.kv_blocks and start.ranges)
    return Identity(release, note, claimed, plans[best], results[best], known)


def _plans(start: LoggedStart, release: Release) -> list[BucketPlan]:
    decode = start.bucket_lists.decode if start.bucket_lists else ()
    blocks = logged_kv_blocks(start, release) or max((bucket[2] for bucket in decode), default=2**16)
    try:
        return [plan_buckets(candidate, blocks) for candidate in _readings(start, release)]
    except InputError:
        return []  # this release would not have started so


def _readings(start: LoggedStart, release: Release) -> list[Candidate]:
    """The configs that the log leaves open, the plainest first."""
    candidate = logged_candidate(start, release)
    if family_of(release).pads_each_dimension or not start.bucket_lists:
        return [candidate]
    envs = [candidate.env]
    for name in _MATTER_WHEN_SET:
        if name in candidate.env and name not in start.env:
            envs += [{key: value for key, value in env.items() if key != name} for env in envs]
    if "contiguous_pa" not in start.arguments and CONTIGUOUS_PA not in candidate.env:
        envs += [env | {CONTIGUOUS_PA: str(not uses_contiguous_pa(candidate)).lower()} for env in envs]
    return [candidate.but(env=env) for env in envs]
