"""The verdict on a config's answers: against a reference server, and as text."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from autotune.core.messages.check import Check
from autotune.measure.checks import failed, passed
from autotune.verify.answers import Part, Reply, ServerAnswers
from autotune.verify.prompts import PromptSet
from autotune.verify.text import Flaw, flaw_of
from autotune.verify.tokens import Divergence

# Rounding in BF16 moves a logit by up to a quarter, and FP8 by more. Both are in natural log-probability.
NEAR_TIE = 0.5
NEAR_TIE_FP8 = 1.0
_WIDEST_OWN_GAP = 1.0  # a server that parts from itself by more is not just noisy
# Shares of the answers beyond which a flaw is no habit of the model's. Small models do loop.
_HABIT: dict[Flaw, float] = {"empty": 0.75, "repeating": 0.75, "garbled": 0.1}
_MOST_EXAMPLES = 3
_SHOWN_CHARACTERS = 40
DO_NOT_DEPLOY = (
    "Do not deploy this config. Verify another pick, and `--pick baseline` to see if the engine is at fault."
)


class Reference:
    """The server whose answers count as right: the baseline, or else the config itself at batch size 1."""

    def __init__(self, answers: ServerAnswers, name: str, near_tie: float) -> None:
        self.answers, self.name = answers, name
        self.own_divergences = list(answers.divergences(answers.replies))
        noise = [
            found.gap for _, found in self.own_divergences if found.listed and found.gap <= _WIDEST_OWN_GAP
        ]
        self.tolerance = max(near_tie, 2 * max(noise, default=0.0))

    @cached_property
    def is_sound(self) -> bool:
        return not (
            any(self.is_far(found) for _, found in self.own_divergences) or _rife_flaws(self.answers.replies)
        )

    def is_far(self, found: Divergence) -> bool:
        return found.gap > self.tolerance + 1e-6


def check_answers(answers: ServerAnswers, reference: Reference, prompt_set: PromptSet) -> list[Check]:
    lengths, full, sizes = len(prompt_set.edge_prompts), prompt_set.batch_sizes[-1], prompt_set.batch_sizes
    edges = f"{lengths} lengths on, below and above {prompt_set.edges} of {prompt_set.all_edges} bucket edges"
    filled = "all" if answers.most_at_once >= full else f"only {answers.most_at_once} of"
    batches = f"batches of {sizes[0]} to {full}" if len(sizes) > 1 else f"a batch of {full}"
    slots = f"{batches}, with {filled} {full} slots seen in use at once"
    return [
        _check_tokens("bucket_edges", "edges", edges, answers, reference),
        _check_tokens("batch_slots", "slots", slots, answers, reference),
        _check_text(answers, reference),
    ]


def _check_tokens(name: str, part: Part, sent: str, answers: ServerAnswers, reference: Reference) -> Check:
    replies = [reply for reply in answers.replies if reply.part == part]
    parted = list(reference.answers.divergences(replies))
    wrong = [(reply, found) for reply, found in parted if reference.is_far(found)]
    if wrong:
        wrong.sort(key=lambda pair: pair[0].batch)
        examples = dict.fromkeys(f"{reply} ({_describe(found)})" for reply, found in wrong)
        count = f"{len(wrong)} of {len(replies)} answers differ from {reference.name} by more than a near-tie"
        detail = f"{count}, such as: {'; '.join(list(examples)[:_MOST_EXAMPLES])}. Sent: {sent}."
        return failed(name, detail, DO_NOT_DEPLOY, answers=len(replies), wrong=len(wrong))
    detail = f"{len(replies) - len(parted)} of {len(replies)} answers equal {reference.name}"
    if parted:
        detail += f", and the rest part at a near-tie (within {reference.tolerance:.2g} in log-probability)"
        if reference.answers is not answers:
            own = sum(reply.part == part for reply, _ in reference.own_divergences)
            total = sum(reply.part == part for reply in reference.answers.replies)
            detail += f"; the baseline parts from itself in {own} of {total}"
    return passed(name, f"{detail}. Sent: {sent}.", answers=len(replies), near_ties=len(parted))


def _describe(found: Divergence) -> str:
    bound = "" if found.listed else "at least "
    return f"token {found.position + 1} is {bound}{found.gap:.1f} below the best"


def _check_text(answers: ServerAnswers, reference: Reference) -> Check:
    """A loop or a blank is the model's own if the reference has it too, or if a near-tie led into it."""
    rife, alone = _rife_flaws(answers.replies), reference.answers.alone()
    parted = dict(reference.answers.divergences(answers.replies))
    broken, habits = [], 0
    for reply in answers.replies:
        if flaw := flaw_of(reply.output.text):
            expected = flaw_of(alone[reply.prompt].output.text)
            astray = reference.is_far(parted[reply]) if reply in parted else False
            if flaw in rife or astray or (flaw == "garbled" and expected != flaw):
                broken.append((reply, flaw))
            else:
                habits += 1
    if not broken:
        detail = f"None of {len(answers.replies)} answers is empty, repeating or garbled"
        aside = f", apart from {habits} where that is the model's own likeliest text" if habits else ""
        return passed("text", f"{detail}{aside}.")
    counts = " and ".join(
        f"{count} {flaw}" for flaw, count in Counter(flaw for _, flaw in broken).most_common()
    )
    first = broken[0][0]
    example = f"{first}, got {first.output.text[:_SHOWN_CHARACTERS]!a}"
    detail = f"Of {len(answers.replies)} answers, {counts}. For example, {example}."
    return failed("text", detail, DO_NOT_DEPLOY)


def _rife_flaws(replies: Sequence[Reply]) -> set[Flaw]:
    """By prompt, so that a habit on one prompt does not count once for every slot."""
    prompts = {reply.prompt for reply in replies}
    seen = Counter(flaw for _, flaw in {(reply.prompt, flaw_of(reply.output.text)) for reply in replies})
    return {flaw for flaw, share in _HABIT.items() if seen[flaw] > share * len(prompts)}
