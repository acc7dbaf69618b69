"""The warm server. Its standard input is the listening socket.

Its arguments are the process that it ends with, and then the modules to import.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module

import psutil


def next_connection(owner):
    """It returns only in a new process, once for each connection."""
    listener = socket.socket(fileno=0)
    listener.settimeout(1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while psutil.pid_exists(owner):
        with suppress(TimeoutError):
            connection, _ = listener.accept()
            if os.fork() == 0:
                listener.detach()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return connection
            connection.close()
    os._exit(0)


def keep(program, connection, owner):
    """Passes on the stand-in's signals, and kills the program if the stand-in or the owner has died."""

    def relay():
        with suppress(OSError):
            while number := connection.recv(1):
                os.kill(program, number[0])
        os.kill(program, signal.SIGKILL)

    def outlast_owner():
        while psutil.pid_exists(owner):
            time.sleep(1)
        os.killpg(program, signal.SIGKILL)

    for watch in (relay, outlast_owner):
        threading.Thread(target=watch, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    with suppress(OSError):
        connection.sendall(str(status).encode())
    os._exit(0)


def run(command, environment, folder, path, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path
    sys.stdin, sys.stdout, sys.stderr = (open(n, mode, 1, closefd=False) for n, mode in enumerate("rww"))  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if command[0] == "-m":
        sys.argv = command[1:]
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}  # Ray reads them on import
    gc.disable()
    for name in sys.argv[2:]:
        import_module(name)
    gc.freeze()
    gc.enable()

    connection = next_connection(owner := int(sys.argv[1]))
    streams = socket.recv_fds(connection, 1, 3)[1]
    request = json.loads(connection.makefile("rb").readline())
    if program := os.fork():
        for stream in streams:
            os.close(stream)
        keep(program, connection, owner)
    connection.close()
    run(**request, streams=streams)
