"""A folder on a local disk for one trial's recipe cache."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from autotune.core.errors import RunError

_PREFIX = "autotune-recipes-"
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs", "fuse.")


def scratch_root() -> Path:
    """TMPDIR, unless that is on the network and the host has a local folder."""
    folders = [Path(tempfile.gettempdir()), Path("/tmp"), Path("/var/tmp")]
    return next((folder for folder in folders if folder.is_dir() and is_local(folder)), folders[0])


def is_local(folder: Path) -> bool:
    real = folder.resolve()
    above = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    nearest = max(reversed(above), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is None or not nearest.fstype.startswith(_NETWORK_FILE_SYSTEMS)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=scratch_root()))
    except OSError as error:
        raise RunError(
            f"Cannot make a folder for the recipe cache: {error.strerror}.",
            "Free some space, or set TMPDIR to a folder on a local disk.",
        ) from error
    try:
        yield folder
    finally:
        remove_scratch(folder)


def remove_scratch(folder: Path) -> None:
    if folder.name.startswith(_PREFIX):  # the path may come from a file
        shutil.rmtree(folder, ignore_errors=True)
