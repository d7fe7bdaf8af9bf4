"""Every answer that one server gave to the prompts, and the scores behind its mismatches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from autotune.measure.benchmarks.server import EngineServer
from autotune.verify.client import VerifyClient
from autotune.verify.prompts import ANSWER_TOKENS, Prompt, PromptSet
from autotune.verify.tokens import Divergence, Output, Scores

Part = Literal["edges", "slots"]
_FULL_BATCH_TRIES = 3  # a fast server may end a short answer before the batch is full
_LONGER = 4  # by this factor, for each try


@dataclass(frozen=True)
class Reply:
    part: Part
    prompt: Prompt
    output: Output
    tokens: int  # asked for
    place: int = 1
    batch: int = 1

    def __str__(self) -> str:
        where = "alone" if self.batch == 1 else f"as request {self.place} of {self.batch}"
        return f"a prompt of {len(self.prompt):,} tokens, sent {where}"


@dataclass
class ServerAnswers:
    replies: list[Reply] = field(default_factory=list)
    scores: dict[Prompt, Scores] = field(default_factory=dict)
    most_at_once: int = 0

    def alone(self) -> dict[Prompt, Reply]:
        """The first answer that each prompt got with the server to itself."""
        return {reply.prompt: reply for reply in reversed(self.replies) if reply.batch == 1}

    def divergences(self, replies: Iterable[Reply]) -> Iterator[tuple[Reply, Divergence]]:
        """The replies that leave this server's own best answer. Prompts without scores had no mismatch."""
        for reply in replies:
            if reply.prompt in self.scores and (found := self.scores[reply.prompt].divergence(reply.output)):
                yield reply, found


def collect_answers(
    server: EngineServer, client: VerifyClient, prompt_set: PromptSet, others: Sequence[Reply] = ()
) -> ServerAnswers:
    """`others` are another server's replies, which this one scores where they differ from its own."""
    answers = ServerAnswers()

    def ask(part: Part, prompts: Sequence[Prompt], tokens: int) -> None:
        tokens = min(tokens, *map(prompt_set.room, prompts))
        outputs, at_once = client.ask(prompts, tokens)
        answers.most_at_once = max(answers.most_at_once, at_once)
        for place, (prompt, output) in enumerate(zip(prompts, outputs, strict=True), 1):
            answers.replies.append(Reply(part, prompt, output, tokens, place, len(prompts)))

    for prompt in counted(server, "bucket edges", prompt_set.edge_prompts):
        for _ in range(2):  # the second finds the first in the prefix cache, and so runs in another bucket
            ask("edges", [prompt], ANSWER_TOKENS)
    if prompt_set.mixed_prompts:
        ask("edges", prompt_set.mixed_prompts, ANSWER_TOKENS)
    for prompt in prompt_set.mixed_prompts:
        ask("edges", [prompt], ANSWER_TOKENS)

    slot_prompts = prompt_set.slot_prompts
    for size in prompt_set.batch_sizes:
        _announce(server, f"a batch of {size}")
        batch = [slot_prompts[(size + slot) % len(slot_prompts)] for slot in range(size)]
        # The first request must still be running when the last one joins it.
        for turn in range(_FULL_BATCH_TRIES if size == prompt_set.batch_sizes[-1] else 1):
            ask("slots", batch, (2 * ANSWER_TOKENS + size // 4) * _LONGER**turn)
            if answers.most_at_once >= size:
                break
    longest = _longest_answers([*answers.replies, *others])
    for prompt in counted(server, "the batches' prompts alone", slot_prompts):
        ask("slots", [prompt], longest[prompt] or ANSWER_TOKENS)

    for prompt in counted(server, "scoring mismatches", _disputed(answers, others)):
        answers.scores[prompt] = client.score(prompt, longest[prompt] or ANSWER_TOKENS)
    return answers


def counted(server: EngineServer, activity: str, prompts: Sequence[Prompt]) -> Iterator[Prompt]:
    for number, prompt in enumerate(prompts, 1):
        _announce(server, f"{activity} {number}/{len(prompts)}")
        yield prompt


def _announce(server: EngineServer, activity: str) -> None:
    server.engine.activity = activity
    server.engine.require_running()


def _longest_answers(replies: Iterable[Reply]) -> dict[Prompt, int]:
    longest: dict[Prompt, int] = defaultdict(int)
    for reply in replies:
        longest[reply.prompt] = max(longest[reply.prompt], reply.tokens)
    return longest


def _disputed(answers: ServerAnswers, others: Sequence[Reply]) -> list[Prompt]:
    alone = answers.alone()
    replies = [*answers.replies, *others]
    return list(dict.fromkeys(r.prompt for r in replies if not r.output.agrees_with(alone[r.prompt].output)))
