"""What is asked of each server and how the answers are judged: as text, or as a pooling model's vectors."""

from typing import Protocol, TypeVar

from autotune.core.messages.check import Check
from autotune.measure.benchmarks.server import EngineServer
from autotune.verify import vectors
from autotune.verify.answers import ServerAnswers, collect_answers
from autotune.verify.client import VerifyClient
from autotune.verify.comparison import NEAR_TIE, NEAR_TIE_FP8, Reference, check_answers
from autotune.verify.copying import check_copying
from autotune.verify.prompts import PromptSet
from autotune.verify.vectors import VectorReply

Answers = TypeVar("Answers")


class Exam(Protocol[Answers]):
    def collect(
        self, server: EngineServer, client: VerifyClient, prompt_set: PromptSet, earlier: Answers | None
    ) -> Answers:
        """`earlier` are another server's answers to the same prompts."""

    def count(self, answers: Answers) -> int: ...

    async def check_coherence(self, client: VerifyClient, model: str) -> Check:
        """Needs no other server."""

    def is_sound(self, answers: Answers) -> bool:
        """Whether they can serve as the reference."""

    def compare(
        self, answers: Answers, reference: Answers, whose: str, prompt_set: PromptSet
    ) -> list[Check]: ...


class TextExam:
    def __init__(self, fp8: bool) -> None:
        self._near_tie = NEAR_TIE_FP8 if fp8 else NEAR_TIE

    def collect(
        self, server: EngineServer, client: VerifyClient, prompt_set: PromptSet, earlier: ServerAnswers | None
    ) -> ServerAnswers:
        return collect_answers(server, client, prompt_set, earlier.replies if earlier else ())

    def count(self, answers: ServerAnswers) -> int:
        return len(answers.replies)

    async def check_coherence(self, client: VerifyClient, model: str) -> Check:
        return await check_copying(client, model)

    def is_sound(self, answers: ServerAnswers) -> bool:
        return Reference(answers, "", self._near_tie).is_sound

    def compare(
        self, answers: ServerAnswers, reference: ServerAnswers, whose: str, prompt_set: PromptSet
    ) -> list[Check]:
        return check_answers(answers, Reference(reference, whose, self._near_tie), prompt_set)


class VectorExam:
    def __init__(self, fp8: bool) -> None:
        self._near = vectors.NEAR_FP8 if fp8 else vectors.NEAR

    def collect(
        self,
        server: EngineServer,
        client: VerifyClient,
        prompt_set: PromptSet,
        earlier: list[VectorReply] | None,
    ) -> list[VectorReply]:
        return vectors.collect_vectors(server, client, prompt_set)

    def count(self, answers: list[VectorReply]) -> int:
        return len(answers)

    async def check_coherence(self, client: VerifyClient, model: str) -> Check:
        return await vectors.check_neighbours(client, model)

    def is_sound(self, answers: list[VectorReply]) -> bool:
        return all(check.passed for check in vectors.check_vectors(answers, answers, "", self._near))

    def compare(
        self, answers: list[VectorReply], reference: list[VectorReply], whose: str, prompt_set: PromptSet
    ) -> list[Check]:
        return vectors.check_vectors(answers, reference, whose, self._near)
