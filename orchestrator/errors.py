"""Why a sweep can end early, and the exit status of each ending."""

import errno

DONE = 0
FAILED = 1
BAD_INPUT = 2
ATTENTION = 3
"""``evaluate`` has found drift, a broken guarantee or the like."""
INTERRUPTED = 130


class SweepStopped(RuntimeError):
    """Going on would only repeat a failure. The message says what to mend."""


class NotSaved(OSError):
    """An output could not be written, and whatever it would have replaced is still there."""

    def __str__(self) -> str:
        if is_disk_full(OSError(self.errno, self.strerror)):
            cause, fix = "The disk is full", "Free some space"
        elif is_unwritable(self):
            cause, fix = f"The place cannot be written to ({self.strerror})", "Choose another place"
        else:
            cause, fix = f"Writing failed ({self.strerror})", "Mend that"
        return f"{cause}, so {self.filename} was not saved. Nothing was replaced. {fix}, then run this again."


def is_unwritable(error: OSError) -> bool:
    return error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return any(text in str(error) for text in ("No space left on device", "database or disk is full"))


def disk_full(detail: object) -> SweepStopped:
    return SweepStopped(f"The disk is full ({detail}). Nothing saved is lost. Free some space, then run this again.")


def as_stop(error: BaseException) -> SweepStopped | None:
    """What to tell the user, unless the error is a fault in the code."""
    if isinstance(error, SweepStopped):
        return error
    if isinstance(error, NotSaved):
        return SweepStopped(str(error))
    if is_disk_full(error):
        return disk_full(error)
    if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EFBIG):
        return SweepStopped(f"Writing failed ({error}). Nothing saved is lost. Choose a place that can take the files.")
    if isinstance(error, OSError) and "AWS Error" in str(error):
        return SweepStopped(f"S3 failed ({error}). Nothing saved is lost. Once it answers, run this again.")
    return None
