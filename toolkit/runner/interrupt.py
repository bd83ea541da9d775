"""Prompt termination of the command on Ctrl-C, and of its workers with it."""

import multiprocessing
import os
import signal
import socket
import threading
import time
from functools import cache

EXIT_INTERRUPTED = 130
GRACE_PERIOD_SECONDS = 2


def install_interrupt_watchdog() -> None:
    """Exit soon after SIGINT, even while compiled code delays Python's signal handler."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def wait_for_interrupt() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(GRACE_PERIOD_SECONDS)
        os._exit(EXIT_INTERRUPTED)

    threading.Thread(target=wait_for_interrupt, daemon=True).start()


@cache
def install_parent_watchdog() -> None:
    """In a worker process, exit when the parent process is killed."""

    def wait_for_parent_exit(parent_id: int) -> None:
        while os.getppid() == parent_id:
            time.sleep(0.5)
        os._exit(EXIT_INTERRUPTED)

    if multiprocessing.parent_process():
        threading.Thread(target=wait_for_parent_exit, args=[os.getppid()], daemon=True).start()
