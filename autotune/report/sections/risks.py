"""What could go wrong with the recommended config, and with changing nothing, for the first screen."""

from collections.abc import Iterator
from dataclasses import dataclass

from autotune.core.messages.finding import Finding
from autotune.core.messages.impacts import impact_words
from autotune.core.messages.wording import listed, percent, plural
from autotune.report.entries import Entries, Entry
from autotune.report.sections.checks import DECISIVE, example_of
from autotune.study.study import Study

_RISKY = (*DECISIVE, "cache_size_predicted")


@dataclass(frozen=True)
class Risk:
    lead: str
    text: str
    tone: str = ""
    section: str = ""  # where the rest is


def tone_of(found: Finding) -> str:
    """Red is kept for what does happen, so that it is believed."""
    if found.kind.impact in ("may_stall", "waste") or found.severity == "note":
        return "mild"
    return "bad" if found.severity == "error" else "warn"


def risks_of(study: Study, entries: Entries) -> list[Risk]:
    pick, baseline = entries.pick("recommended"), entries.baseline
    risks = list(_of_pick(study, pick, baseline)) if pick and pick.result.ok else []
    alike = pick is baseline or (pick and _both_may_stall(pick.worst_flaw, baseline))
    if baseline and not alike and baseline.result.ok and (flaw := baseline.worst_flaw):
        text = f"today's config {baseline.impact}. {_detail(baseline, flaw)}"
        risks.append(Risk("If you change nothing,", text, tone_of(flaw), "checks"))
    return risks


def _both_may_stall(flaw: Finding | None, baseline: Entry | None) -> bool:
    flaws = (flaw, baseline.worst_flaw if baseline else None)
    return all(each is not None and each.kind.impact == "may_stall" for each in flaws)


def _detail(entry: Entry, flaw: Finding) -> str:
    if flaw.kind.impact == "stalls_traffic":
        return "Requests then wait while the server compiles code for them."
    return example_of(entry.flaws) if flaw.kind.impact == "may_stall" else flaw.message


def _of_pick(study: Study, pick: Entry, baseline: Entry | None) -> Iterator[Risk]:
    if guessed := ", ".join(study.spec.guessed):
        yield Risk("It holds only if your server runs with these guessed settings:", f"{guessed}.", "warn")
    length, most = pick.candidate.settings.max_model_len, study.spec.model.max_positions
    if length < most:
        from_trace = "max_model_len" in (study.spec.defaulted or ())
        why = " The limit comes from your trace; --max-model-len raises it." * from_trace
        text = f"That counts prompt and answer together; the model itself takes {most:,}.{why}"
        yield Risk(f"Requests over {length:,} tokens are refused.", text)
    if worst := pick.worst_case:
        lead = f"On other traffic it is at most {percent(worst.slowdown)} slower than today"
        past = "" if worst.within_bound else " That is past your --max-slowdown."
        yield Risk(lead, f"({worst.source}).{past}", "bad" * (not worst.within_bound))
    elif pick is not baseline:
        yield Risk("Its speed on other traffic is unknown.", "It was tuned for this workload alone.")
    if flaw := pick.worst_flaw:
        also = " So would today's config." * (pick is not baseline and _both_may_stall(flaw, baseline))
        yield Risk(f"It {pick.impact}.", _detail(pick, flaw) + also, tone_of(flaw), "checks")
    if faults := pick.faults:
        shared = baseline is not None and {f.code for f in faults} <= {f.code for f in baseline.faults}
        effects = listed(dict.fromkeys(map(impact_words, faults)))
        text = f"Under some loads it {effects}." + " That is so today as well." * shared
        lead = f"This vLLM release has {plural(len(faults), 'known fault')}."
        yield Risk(lead, text, "warn", "checks")
    for remark in pick.remarks:
        if remark.code in _RISKY and not (worst and remark.code == "slower_at_light_load"):
            yield Risk("", remark)
