"""The `qpmsim` command. Each job imports its libraries when it runs."""

import errno
import logging
import sys
from typing import Any

import typer

from qpmlab.cli import imaging, lab, learning
from qpmsim import InputError

app = typer.Typer(
    help="Simulate and reconstruct quantitative phase microscopy.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(imaging.app)
app.add_typer(learning.app)
app.add_typer(lab.app)

_REMEDIES = dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "; free some space, or write to another disk")
_REMEDIES |= dict.fromkeys([errno.EACCES, errno.EROFS], "; check its permissions, or choose another place")


def main() -> None:
    """Run the command in `sys.argv`. Whatever a user can mend ends it with one line."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # A damaged file gets our line instead.
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], "qpmsim", standalone_mode=False))
    except Exception as error:
        if (line := _explained(error)) is None:
            raise
        sys.exit(f"qpmsim: {' '.join(line.splitlines())}")


def _explained(error: Any) -> str | None:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        place = "" if error.filename is None else f"{error.filename}: "
        return f"{place}{error.strerror or error}{_REMEDIES.get(error.errno or 0, '')}"
    if isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED"):
        return "out of memory; crop the images, or use a machine with more"
    if context := getattr(error, "ctx", None):  # A mistake in the options.
        return f"{error.format_message().rstrip('.')}; see `{context.command_path} --help`"
    return None
