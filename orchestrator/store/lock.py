"""One driver at a time for each sweep folder. A killed driver leaves no lock to clear by hand."""

import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from filelock import FileLock, Timeout

from orchestrator.store.files import LocalStore, Store
from trainables.errors import InputError
from trainables.support.cache import cache_home, digest

LOCK = ".lock"
LEASE = ".lease"
_RENEW_SECONDS = 10
_EXPIRY_SECONDS = 60


class Busy(InputError):
    def __init__(self, store: Store, detail: str = "") -> None:
        super().__init__(
            f"Another sweep is running in {store.url}{detail}. Wait for it, stop it, or choose another --out."
        )


@contextmanager
def exclusive(store: Store) -> Iterator[None]:
    try:
        held = _file_lock(store).acquire(timeout=1)  # long enough for an `is_running` probe to let go
    except Timeout:
        raise Busy(store) from None
    with held, nullcontext() if isinstance(store, LocalStore) else _lease(store):
        yield


def is_running(store: Store) -> bool:
    try:
        with _file_lock(store).acquire(timeout=0):
            return not isinstance(store, LocalStore) and _other_holder(store) is not None
    except Timeout:
        return True
    except OSError:  # a read-only copy
        return False


def _file_lock(store: Store) -> FileLock:
    """The operating system releases it when its process dies."""
    return FileLock(store.root / LOCK if isinstance(store, LocalStore) else cache_home() / "locks" / digest(store.url))


@contextmanager
def _lease(store: Store) -> Iterator[None]:
    """Object stores have no locks, so other machines are kept out by a file that is renewed."""

    def renew() -> None:
        store.write(LEASE, json.dumps({"holder": _this_machine(), "renewed": time.time()}).encode())

    def keep() -> None:
        while not done.wait(_RENEW_SECONDS):
            with suppress(OSError):
                renew()

    if not (holder := _other_holder(store)):
        renew()
        time.sleep(1)  # of two machines that start together, the later write wins and the other sees it
        holder = _other_holder(store)
    if holder:
        raise Busy(store, f" (on {holder}; if that has died, its claim expires within {_EXPIRY_SECONDS} s)")
    done = threading.Event()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()
        with suppress(OSError):
            store.delete(LEASE)


def _other_holder(store: Store) -> str | None:
    """Our own machine's lease counts for nothing: while its driver lives, it holds the file lock."""
    lease = json.loads(store.read(LEASE) or "null")
    alive = lease and lease["holder"] != _this_machine() and time.time() - lease["renewed"] < _EXPIRY_SECONDS
    return lease["holder"] if alive else None


def _this_machine() -> str:
    return f"{socket.gethostname()}:{cache_home()}"
