"""What stands before a message: its time, level, process and pod."""

import re

_DAY = 86400
_DAYS_BEFORE_MONTH = (0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)
_STAMP = r"(0[1-9]|1[0-2])-(\d\d)[ T](\d\d):(\d\d):(\d\d)"
_LEVELS = "DEBUG|INFO|WARNING|ERROR|CRITICAL"
_ENGINE_TIME = re.compile(rf"(?:{_LEVELS}) +(?:\d{{4}}-)?{_STAMP}")
# A custom logging format. A collector's stamp on a bare line is not used: its time zone may differ.
_OTHER_TIME = re.compile(rf"{_STAMP}.{{0,60}}?\b(?:{_LEVELS})\b")
_LEVEL = re.compile(rf'\b(?:{_LEVELS}|[VIWE](?=\d{{4}} \d\d:))|\w+Warning(?=: )|Traceback|File "')
_QUIET = ("DEBUG", "INFO", "WARNING", "Warning", "V", "I", "W")
_PROCESS = re.compile(r"pid=\d+|\[rank ?\d+\]|\[\d+,\d+\]<std|(?<!\S)\d{1,4}:(?= )")
_POD = re.compile(r"\[pod/([^\]\s]+)\]|([A-Za-z][\w.-]*[-_]\d+) +\| ")


def time_in(prefix: str) -> int | None:
    """Seconds since New Year: vLLM prints no year."""
    stamps = _ENGINE_TIME.findall(prefix) or _OTHER_TIME.findall(prefix)
    if not stamps:
        return None
    month, day, hours, minutes, seconds = map(int, stamps[-1])
    return (_DAYS_BEFORE_MONTH[month] + day) * _DAY + hours * 3600 + minutes * 60 + seconds


def seconds_between(earlier: float | None, later: float | None) -> float | None:
    if earlier is None or later is None:
        return None
    gap = later - earlier
    return gap + 365 * _DAY if gap < -360 * _DAY else gap


def is_quiet(prefix: str) -> bool:
    """Whether the message was logged below the level of an error."""
    levels = _LEVEL.findall(prefix)
    return bool(levels) and levels[-1].endswith(_QUIET)


def process_in(prefix: str) -> str:
    """A worker's pid, a rank or a Slurm task. Empty for a process that prints no label."""
    labels = _PROCESS.findall(prefix)
    return str(labels[-1]) if labels else ""


def pod_in(prefix: str) -> str | None:
    """The label that `kubectl logs --prefix` or Docker Compose puts first."""
    match = _POD.match(prefix)
    return match[1] or match[2] if match else None
