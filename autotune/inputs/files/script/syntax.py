"""A script's clauses. An env file may hold prose, so what does not fit is passed over."""

from __future__ import annotations

from dataclasses import dataclass, field

from autotune.inputs.files.shell import Place, ShellToken, Word, tokens


@dataclass
class SimpleCommand:
    words: list[Word] = field(default_factory=list)
    arrays: dict[int, list[Word]] = field(default_factory=dict)  # by the index of the word `NAME=`
    output: Word | None = None  # the file after `>`
    heredoc: ShellToken | None = None
    has_broken_joint: bool = False  # blanks after a backslash that should continue the line


@dataclass
class ArithmeticCommand:
    text: str


@dataclass
class CommandGroup:
    body: list[Clause]
    in_subshell: bool = False
    negated: bool = False


@dataclass
class AndOrList:
    links: list[tuple[str, Clause]]  # each after its && or ||


@dataclass
class IfClause:
    condition: CommandGroup
    then: CommandGroup
    otherwise: Clause


@dataclass
class CaseClause:
    subject: Word
    branches: list[tuple[list[Word], CommandGroup]]


@dataclass
class LoopClause:
    body: CommandGroup
    condition: Clause | None = None
    header: list[Word] = field(default_factory=list)  # NAME in WORDS


@dataclass
class FunctionDefinition:
    name: str
    body: Clause


Clause = (
    SimpleCommand
    | ArithmeticCommand
    | CommandGroup
    | AndOrList
    | IfClause
    | CaseClause
    | LoopClause
    | FunctionDefinition
)
_END = ShellToken("operator", "", 0)
_CASE_ENDS = (";;", ";;&", "esac")


def parse_script(script: str, place: Place) -> CommandGroup:
    return _ClauseParser(script, place).block()


class _ClauseParser:
    def __init__(self, script: str, place: Place) -> None:
        self.script = script
        self.waiting = list(tokens(script, place))[::-1]

    @property
    def next(self) -> Word | ShellToken:
        return self.waiting[-1] if self.waiting else _END

    def take(self, *raws: str) -> str | None:
        return self.waiting.pop().raw if self.waiting and self.next.raw in raws else None

    def skip(self, *raws: str) -> None:
        while self.take(*raws):
            pass

    def words_until(self, *ends: str) -> list[Word]:
        words = []
        while self.waiting and not self.take(*ends):
            token = self.waiting.pop()
            words += [token] if isinstance(token, Word) else []
        return words

    def block(self, *ends: str) -> CommandGroup:
        body: list[Clause] = []
        while self.waiting and self.next.raw not in ends:
            if not self.take("\n", ";", "&", ")", "|", "|&", "&&", "||", ";;", ";;&"):
                clause = self.and_or()
                body.append(CommandGroup([clause], in_subshell=True) if self.take("&") else clause)
        return CommandGroup(body)

    def closed(self, end: str) -> CommandGroup:
        body = self.block(end)
        self.take(end)
        return body

    def and_or(self) -> Clause:
        links = [("&&", self.pipeline())]
        while operator := self.take("&&", "||"):
            self.skip("\n")
            links.append((operator, self.pipeline()))
        return AndOrList(links) if links[1:] else links[0][1]

    def pipeline(self) -> Clause:
        negated, stages = bool(self.take("!")), [self.command()]
        while self.take("|", "|&"):
            self.skip("\n")
            stages.append(self.command())
        if stages[1:]:
            stages = [CommandGroup([stage], in_subshell=True) for stage in stages]
        return CommandGroup(stages, negated=negated) if negated or stages[1:] else stages[0]

    def command(self) -> Clause:
        clause = self.compound()
        if clause is None:
            return self.simple()
        while isinstance(self.next, ShellToken) and self.next.kind in ("redirect", "heredoc"):
            if self.waiting.pop().raw[-1:] in "<>|&" and isinstance(self.waiting[-1], Word):
                self.waiting.pop()
        return clause

    def compound(self) -> Clause | None:
        if (text := self.arithmetic()) is not None:
            return ArithmeticCommand(text)
        ahead = [token.raw for token in self.waiting[-3:]][::-1]
        if (ahead[1:] == ["(", ")"] and not ahead[0].endswith("=")) or self.take("function"):
            name = self.waiting.pop().raw
            if [token.raw for token in self.waiting[-2:]] == [")", "("]:
                del self.waiting[-2:]
            self.skip("\n")
            return FunctionDefinition(name, self.command())
        match self.take("(", "{", "if", "case", "for", "while", "until"):
            case "(":
                return CommandGroup(self.closed(")").body, in_subshell=True)
            case "{":
                return self.closed("}")
            case "if":
                return self.if_clause()
            case "case":
                return self.case_clause()
            case "for":
                header = self.words_until("do")
                return LoopClause(self.closed("done"), header=header)
            case "while" | "until" as keyword:
                condition = CommandGroup(self.closed("do").body, negated=keyword == "until")
                return LoopClause(self.closed("done"), condition)
        return None

    def arithmetic(self) -> str | None:
        start, depth = self.next.start, 0
        if self.next.raw != "(" or not self.script.startswith("((", start):
            return None
        while self.waiting:
            token = self.waiting.pop()
            if not (depth := depth + (token.raw == "(") - (token.raw == ")")):
                break
        return self.script[start + 2 : token.start - 1]

    def if_clause(self) -> IfClause:
        condition, then = self.closed("then"), self.block("elif", "else", "fi")
        if self.take("elif"):
            return IfClause(condition, then, self.if_clause())
        self.take("else")
        return IfClause(condition, then, self.closed("fi"))

    def case_clause(self) -> CaseClause:
        clause = CaseClause(next(iter(self.words_until("in")), Word([], "")), [])
        self.skip("\n")
        while self.waiting and not self.take("esac"):
            clause.branches.append((self.words_until(")"), self.block(*_CASE_ENDS)))
            self.skip(";;", ";;&", "\n")
        return clause

    def simple(self) -> SimpleCommand:
        command, in_test = SimpleCommand(), self.next.raw == "[["
        while self.waiting:
            token = self.waiting.pop()
            if isinstance(token, Word):
                command.words.append(token)
                in_test = in_test and token.raw != "]]"
            elif in_test:
                command.words += [Word([token.raw], token.raw)] if token.raw.strip() else []
            elif token.raw == "(" and command.words:
                command.arrays[len(command.words) - 1] = self.words_until(")")
            elif token.kind == "operator":
                self.waiting.append(token)
                break
            elif token.kind == "heredoc":
                command.heredoc = token
            elif token.kind == "broken_joint":
                command.has_broken_joint = True
            elif isinstance(target := self.next, Word):
                self.waiting.pop()
                command.output = target if token.raw in (">", ">|") else command.output
        return command
