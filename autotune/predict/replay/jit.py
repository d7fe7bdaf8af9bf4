"""How the replay is compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code allocates nothing, so it needs no reference counts, which cost more than the work.
# It has no array expressions either, and without the passes that rewrite them it compiles sooner.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}


def compiled(function: F) -> F:
    """Compile into whichever entry point calls it. From Python it stays an ordinary function."""
    register_jitable(forceinline=True, **_OPTIONS)(function)  # a call would copy every field of its arguments
    return function


def entry_point(function: F) -> F:
    """Compile on the first call, and keep the result on disk if any cache folder is writable."""
    # numba names its cache after the function and watches only that function's own file.
    function.__qualname__ += f"_{_source_digest()}"
    try:
        return cast(F, njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, njit(nogil=True, **_OPTIONS)(function))


def _source_digest() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.rglob("*.py")), folder.parent / "cost" / "law.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
