"""Host-wide claims, so that two studies never take the same card or port."""

import errno
import socket


def claim(name: str) -> socket.socket | None:
    """Hold `name` until the result is closed or this process dies. None if another holds it.

    A name in Linux's abstract socket namespace needs no file and no shared user, and cannot go
    stale. Nothing listens on it.
    """
    holder = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        holder.bind(f"\0autotune-{name}")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            holder.close()
            return None
    return holder
