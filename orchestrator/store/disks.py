"""Tells a machine's own disks from shared ones, on which SQLite's locks are not safe."""

import os
import tempfile
from pathlib import Path

from trainables.support.locations import cache_home

_SHARED = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb", "wekafs", "panfs", "afs", "glusterfs", "fuse.")


def is_shared(path: Path) -> bool:
    import psutil  # `peacock status` does without it

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind.startswith(_SHARED) and kind != "fuse.fuse-overlayfs"


def own_disk() -> Path:
    """For what can be made again: the cache, unless the home folder is shared too."""
    if not is_shared(cache_home()):
        return cache_home()
    (path := Path(tempfile.gettempdir(), f"peacock-{os.getuid()}")).mkdir(0o700, exist_ok=True)
    return path
