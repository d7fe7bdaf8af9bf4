"""Errors that reach the user as one message: the cause, then the fix."""


class AutotuneError(Exception):
    """A failure that names its cause and its fix."""

    exit_code = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}".strip()


class InputError(AutotuneError):
    """Bad usage or input."""

    exit_code = 2


class RunError(AutotuneError):
    """The run or check failed."""
