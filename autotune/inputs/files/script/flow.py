"""Following a script's clauses. Where a condition is unknown, both branches are followed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

from autotune.core.errors import InputError
from autotune.inputs.files.script import syntax
from autotune.inputs.files.script.conditions import negation
from autotune.inputs.files.script.expansion import Expander
from autotune.inputs.files.script.state import POSITIONAL, ShellState, common_state
from autotune.inputs.files.unknown import as_written, is_known, is_unset, unknown

Status = bool | None  # whether a command succeeds; None if only running it would tell
_MOST_STEPS = 100_000  # a few seconds
_MOST_ROUNDS = 64  # of one loop


class LeftEarly(Exception):
    """By `exit`, `return`, `break` or `continue`."""


@dataclass
class ScriptFlow(ABC):
    state: ShellState
    assumed_unset: dict[str, None] = field(default_factory=dict)
    functions: dict[str, syntax.Clause] = field(default_factory=dict)
    left: dict[str, list[ShellState]] = field(default_factory=dict)  # by the keyword that was used
    doubts: int = 0  # how many unknown conditions enclose this point
    steps: int = 0

    @abstractmethod
    def simple(self, command: syntax.SimpleCommand) -> Status: ...

    @abstractmethod
    def arithmetic(self, text: str) -> Status: ...

    @property
    def expander(self) -> Expander:
        return Expander(self.state, self.assumed_unset)

    def follow(self, clause: syntax.Clause) -> Status:
        self.spend(1)
        match clause:
            case syntax.SimpleCommand():
                return self.simple(clause)
            case syntax.ArithmeticCommand():
                return self.arithmetic(self.expander.in_quotes(clause.text))
            case syntax.CommandGroup(in_subshell=True):
                return self.apart(self.copied(), partial(self.follow, syntax.CommandGroup(clause.body)))
            case syntax.CommandGroup():
                status = [True, *map(self.follow, clause.body)][-1]
                return negation(status) if clause.negated else status
            case syntax.AndOrList():
                return self._links(clause.links, True)
            case syntax.IfClause():
                branches = [partial(self.follow, each) for each in (clause.then, clause.otherwise)]
                status = self.follow(clause.condition)
                return self.either(branches) if status is None else branches[not status]()
            case syntax.CaseClause():
                return self._case(clause)
            case syntax.LoopClause():
                return self.until("break", partial(self._loop, clause))
            case syntax.FunctionDefinition():
                self.functions[clause.name] = clause.body
                return True

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise InputError("The script is too long to follow.", "Keep only what starts the server.")

    def copied(self) -> ShellState:
        self.spend((len(self.state.values) + len(self.state.assignments)) // 20)
        return self.state.copy()

    def apart(self, state: ShellState, action: Callable[[], Status]) -> Status:
        """In a process of its own, which changes nothing here."""
        before, status = (self.state, self.left), None
        self.state, self.left = state, {}
        with suppress(LeftEarly):
            status = action()
        self.state, self.left = before
        return status

    def either(self, branches: Sequence[Callable[[], Status]]) -> Status:
        before, ends, statuses = self.state, [], set()
        self.doubts += 1
        for branch in branches:
            self.state = before
            self.state = self.copied()
            with suppress(LeftEarly):
                statuses.add(branch())
                ends.append(self.state)
        self.doubts -= 1
        self._join(ends)
        return statuses.pop() if len(statuses) == 1 else None

    def until(self, keyword: str, action: Callable[[], Status]) -> Status:
        """Go on from wherever the action ends, or is left by that keyword."""
        outer, ends, status = self.left, list[ShellState](), None
        self.left = outer | {keyword: ends}
        with suppress(LeftEarly):
            status = action()
            status = None if ends else status
            ends.append(self.state)
        self.left = outer
        self._join(ends)
        return status

    def leave(self, keyword: str) -> Status:
        self.left.get(keyword, []).append(self.state)
        raise LeftEarly

    def _join(self, ends: Sequence[ShellState]) -> None:
        if not ends:
            raise LeftEarly
        self.state = common_state(ends)

    def _links(self, links: Sequence[tuple[str, syntax.Clause]], status: Status) -> Status:
        for at, (operator, clause) in enumerate(links):
            if status is None:
                return self.either([partial(self._links, links[at:], guess) for guess in (True, False)])
            if status == (operator == "&&"):
                status = self.follow(clause)
        return status

    def _case(self, clause: syntax.CaseClause) -> Status:
        subject, open_branches = self.tested(self.expander.text(clause.subject)), []
        for words, body in clause.branches:
            patterns = [self.expander.text(word) for word in words]
            known = all(map(is_known, [subject, *patterns]))
            certain = "*" in patterns or (known and any(fnmatchcase(subject, each) for each in patterns))
            if certain or not known:
                open_branches.append(body)
            if certain:
                break
        else:
            open_branches.append(syntax.CommandGroup([]))
        branches = [partial(self.follow, body) for body in open_branches]
        return self.either(branches) if branches[1:] else branches[0]()

    def tested(self, text: str) -> str:
        """A condition sees a variable that nothing sets as empty."""
        if is_unset(text):
            self.assumed_unset[as_written(text)[1:]] = None
        return "" if is_unset(text) else text

    def _loop(self, clause: syntax.LoopClause) -> Status:
        one_round = partial(self.until, "continue", partial(self.follow, clause.body))
        if clause.condition:
            for _ in range(_MOST_ROUNDS):
                if not (status := self.follow(clause.condition)):
                    break
                one_round()
            return True if status is False else self.either([one_round, lambda: True])
        name, *words = [word.raw for word in clause.header] or [""]
        items = [text for word in clause.header[2:] for text in self.expander.fields(word)]
        items = items if words else self.state.arrays.get(POSITIONAL, [])
        listed = words[:1] in ([], ["in"]) and all(is_known(item) and ".." not in item for item in items)
        if not listed or len(items) > _MOST_ROUNDS:
            self.state.values[name.partition("=")[0]] = unknown("a loop")
            return self.either([one_round, lambda: True])
        for item in items:
            self.state.values[name] = item
            one_round()
        return True
