"""What every check is given, and what it returns."""

import re
from dataclasses import dataclass

from autotune.core.candidate import Bucket, Phase
from autotune.engine.bucketing.effects import linear_switch
from autotune.engine.bucketing.families import family_of
from autotune.engine.releases import Release
from autotune.engine.variables import range_variable
from autotune.logs.release import Identity
from autotune.logs.start import LoggedStart

USUAL_BLOCK = 128  # Gaudi's default, for a log that states none


def sweep_command(start: LoggedStart) -> str:
    """A log may name no model, or a folder of another host."""
    named = re.fullmatch(r"\w[\w.-]*/[\w.-]+", start.stated.get("model", ""))
    return f"`autotune sweep --from-log LOG{'' if named else ' --model NAME'}`"


@dataclass(frozen=True)
class CheckContext:
    """A start, with the means to spell things as its release does."""

    start: LoggedStart
    identity: Identity

    @property
    def release(self) -> Release | None:
        return self.identity.release

    @property
    def sweep(self) -> str:
        return sweep_command(self.start)

    def dimensions(self, phase: Phase) -> dict[int, str]:
        """The range behind each position of a bucket."""
        if phase == "decode":
            in_tokens = self.release is not None and self.release.decode_in_tokens
            return {0: "DECODE_BS", 2: "DECODE_SEQ" if in_tokens else "DECODE_BLOCK"}
        if self.release and family_of(self.release).has_context_range:
            return {0: "PROMPT_BS", 1: "PROMPT_QUERY", 2: "PROMPT_CTX"}
        return {0: "PROMPT_BS", 1: "PROMPT_SEQ"}  # every release reads it, the newer ones as a second name

    def variables(self, phase: Phase, field: str) -> str:
        return " or ".join(range_variable(name, field) for name in self.dimensions(phase).values())

    def show(self, phase: Phase, bucket: Bucket) -> str:
        if self.release and self.release.dimensions == 2 and (phase == "decode" or not bucket[2]):
            return f"{phase} {bucket[0], bucket[1 if phase == 'prompt' else 2]}"
        return f"{phase} {bucket}"

    def through_ranges(self, advice: str) -> str:
        """Advice on range variables, with what it takes for this start to obey them."""
        if "VLLM_BUCKETING_FROM_FILE" in self.start.env and not self.start.ranges:
            return "The bucket file replaces every range: change its list."
        if self.release and (self.start.strategy or self.release.strategies[0]) == "exp":
            return f"{advice} The exp strategy ignores ranges: {linear_switch(self.release)}"
        return advice
