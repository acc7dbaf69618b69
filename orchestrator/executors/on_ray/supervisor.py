"""The process that owns a private local Ray. When its standard input closes, it ends every Ray process.

The driver holds the other end of that pipe, so this happens however the driver dies, SIGKILL included.
"""

import ctypes
import json
import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    options = json.loads(sys.argv[1])
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if sys.platform == "linux":  # orphaned workers then become our children rather than init's
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def end() -> NoReturn:
        while children := psutil.Process().children(recursive=True):
            for child in children:
                with suppress(psutil.Error):
                    child.kill()
            psutil.wait_procs(children, timeout=1)
        shutil.rmtree(options["_temp_dir"], ignore_errors=True)
        os._exit(0)

    def start() -> None:
        import ray

        try:
            ray.init("local", log_to_driver=False, **options)
            print(ray.get_runtime_context().gcs_address, file=answer)
        finally:
            answer.close()
        threading.Event().wait()  # Linux ends Ray's processes with the thread that started them

    signal.signal(signal.SIGTERM, lambda *_: end())
    threading.Thread(target=start, daemon=True).start()
    sys.stdin.read()
    end()


if __name__ == "__main__":
    main()
