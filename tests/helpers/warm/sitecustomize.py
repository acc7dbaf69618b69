"""Python imports this as it starts. If its program is one for the warm server, this process becomes its stand-in."""

import json
import os
import signal
import socket
import sys

MODULES = ("orchestrator", "orchestrator.api.driver_process", "orchestrator.cli.head_node", "uvicorn")
OF_RAY = ("workers/setup_worker.py", "workers/default_worker.py", "_private/monitor.py", "_private/log_monitor.py")
SCRIPTS = ("helpers/hasty.py", "helpers/tiny.py", ".warm.py", *OF_RAY)


def stand_in(command):
    server = socket.socket(socket.AF_UNIX)
    server.connect(os.environ["WARM_SOCKET"])
    socket.send_fds(server, [b"."], [0, 1, 2])
    request = {"command": command, "environment": dict(os.environ), "folder": os.getcwd(), "path": sys.path}  # noqa: PTH109
    server.sendall(json.dumps(request).encode() + b"\n")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: server.sendall(bytes([number])))
    status = int(server.recv(16))
    if status < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(status)


command = sys.orig_argv[1:]
while command and command[0] in ("-u", "-P"):
    del command[0]
if command and (command[1] in MODULES if command[0] == "-m" else command[0].endswith(SCRIPTS)):
    try:
        stand_in(command)
    except (OSError, ValueError):  # Python would go on to run the program cold, and nobody would notice
        with open(f"{os.environ['WARM_SOCKET']}.log") as log:  # noqa: PTH123
            print(f"The warm server has failed.\n{log.read()}", file=sys.stderr, flush=True)
        os._exit(1)
