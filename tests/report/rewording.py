"""Replaces every message by a word that says nothing, and puts the sentences back afterwards."""

import dataclasses
import re

from autotune.core.messages.check import Check
from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Message
from autotune.core.outcome import Knob
from autotune.core.record import Record
from autotune.core.result import Result

_SENTENCES = {
    Finding: ("message", "fix", "evidence", "trigger"),
    Check: ("detail", "fix"),
    Knob: ("summary", "span"),
    Result: ("error",),
}
_WORD = re.compile(r"zq(\d+)qz")


class Rewording:
    def __init__(self):
        self.sentences = []

    def word_for(self, text):
        if isinstance(text, tuple):
            return tuple(map(self.word_for, text))
        if not text or _WORD.fullmatch(text):
            return text
        if text not in self.sentences:
            self.sentences.append(str(text))
        return f"zq{self.sentences.index(text)}qz"

    def undone(self, text, escape=str):
        """A message may quote another."""
        return _WORD.sub(lambda word: escape(self.undone(self.sentences[int(word[1])])), text)

    def of(self, value):
        """A reworded copy of a study, or of any part of one."""
        if isinstance(value, Message):
            return Message(value.code, self.word_for(value), **value.fields)
        if isinstance(value, Record):
            return value.model_copy(update={name: self.of(part) for name, part in value} | self._words(value))
        if dataclasses.is_dataclass(value):
            return dataclasses.replace(value, **self.of(vars(value)))
        if type(value) is dict:
            return {name: self.of(part) for name, part in value.items()}
        return tuple(map(self.of, value)) if type(value) is tuple else value

    def from_now_on(self, patch):
        """Rewords each message as it is made, so that no code ever sees its sentence."""
        new, init, but = Message.__new__, Record.__init__, Record.but

        def new_message(cls, code, text, /, **fields):
            return new(cls, code, self.word_for(text), **fields)

        def init_record(record, **fields):
            init(record, **fields)
            vars(record).update(self._words(record))

        def changed_record(record, **changes):
            record = but(record, **changes)
            return record.model_copy(update=self._words(record))

        patch.setattr(Message, "__new__", new_message)
        patch.setattr(Record, "but", changed_record)
        for kind in _SENTENCES:
            patch.setattr(kind, "__init__", init_record)

    def _words(self, record):
        return {name: self.word_for(getattr(record, name)) for name in _SENTENCES.get(type(record), ())}
