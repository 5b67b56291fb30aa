"""The `qpmsim` process. It owns what a library must leave alone: global settings, signals and its own end."""

import ctypes
import gc
import os
import platform
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from qpmlab import compiling
from qpmlab.cli import main
from qpmsim.files.output import abandon_outputs

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def start() -> NoReturn:
    gc.set_threshold(100_000)  # Importing and tracing make many objects and little garbage.
    _keep_freed_memory()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin on the cores that we need.
    sys.stdout.reconfigure(errors="replace")  # pyright: ignore[reportAttributeAccessIssue]
    compiling.configure()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # On a thread, so that Ctrl-C need not wait for compiled code to return.
        stopped = ThreadPoolExecutor(1).submit(main).exception()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        abandon_outputs()
        cursor = "\n\x1b[?25h" if sys.stderr.isatty() else ""  # A progress bar hides it.
        _end(f"{cursor}qpmsim: interrupted; run the same command again to finish", 130)
    compiling.tidy_cache()
    if not isinstance(stopped, SystemExit):
        _end("".join(traceback.format_exception(stopped)).rstrip(), 1)
    _end(*((stopped.code, 1) if isinstance(stopped.code, str) else ("", stopped.code or 0)))


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the kernel, and clearing its pages again takes a third of the time.

    The very largest still go back, or their gaps would add half to the peak. Before 2.35 only the lower size is taken.
    """
    if platform.libc_ver()[0] == "glibc":
        sizes = (_MMAP_THRESHOLD, 2**25), (_MMAP_THRESHOLD, 2**27), (_TRIM_THRESHOLD, 2**30)
        for setting, value in (*sizes, (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def _end(message: str, status: int) -> NoReturn:
    """At once: every output is closed, and taking the interpreter down would cost as much as a small job."""
    try:
        sys.stdout.flush()
        print(message, end="\n" if message else "", file=sys.stderr, flush=True)
    finally:
        os._exit(status)
