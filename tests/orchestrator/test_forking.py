import subprocess
import sys

import psutil

from tests.helpers.commands import wait_for

PROGRAM = """
import os, threading, time
from orchestrator.forking import Helper, Watcher, can_fork, fork

class Clerk:
    def pid(self):
        return os.getpid()

    def sleep(self):
        time.sleep(600)

Watcher(os.pipe()[0], print).start()
assert fork(lambda: os._exit(can_fork())).wait() == 1
helper = Helper(Clerk)
pid = helper.call("pid")
try:
    helper.call("absent")
except RuntimeError as error:
    assert "absent" in str(error)
threading.Thread(target=helper.call, args=("sleep",)).start()
print(pid, Helper(Clerk).call("pid"), flush=True)
"""


def test_a_helper_is_a_copy_unless_there_are_threads_and_dies_with_its_owner():
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE) as owner:
        try:
            alone, beside_a_thread = map(int, owner.stdout.readline().split())
            assert alone != owner.pid == beside_a_thread
            copy = psutil.Process(alone)
        finally:
            owner.kill()
    wait_for(lambda: not copy.is_running() or copy.status() == psutil.STATUS_ZOMBIE, seconds=60)
