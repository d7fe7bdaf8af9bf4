"""A sentence for people, with a code and fields for programs."""

from typing import Any

from pydantic_core import CoreSchema, core_schema

Fields = dict[str, str | int | float | bool | None]
STORED = {"stored": True}  # the serialization context under which a message keeps its code and fields


class Message(str):
    """A caveat, remark or note. Decide on its `code` and `fields`, never on its words.

    It is a `str` because the released JSON and Python API give these as text.
    """

    code: str  # snake_case and stable: studies store it
    fields: Fields

    def __new__(cls, code: str, text: str, /, **fields: str | float | bool | None) -> "Message":
        message = super().__new__(cls, text)
        message.code, message.fields = code, fields
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], Fields]:
        return (self.code, str(self)), self.fields

    def as_data(self) -> dict[str, Any]:
        return {"code": self.code, "text": str(self), "fields": self.fields}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(_dump, info_arg=True)
        return core_schema.no_info_plain_validator_function(_load, serialization=dump)


def _load(value: object) -> Message:
    match value:
        case Message():
            return value
        case {"code": str(code), "text": str(text), "fields": dict(fields)}:
            return Message(code, text, **fields)
        case str():  # a program may build a `Result` from the released JSON
            return Message("text", value)
    raise ValueError("a message needs a code, a text and fields")


def _dump(message: str, info: core_schema.SerializationInfo) -> object:
    return _load(message).as_data() if info.context == STORED else str(message)
