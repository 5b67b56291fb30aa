"""The `qpmsim` command. Each job imports its libraries when it runs."""

import logging
import sys

import typer

from qpmlab.cli import imaging, lab, learning

app = typer.Typer(
    help="Simulate and reconstruct quantitative phase microscopy.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(imaging.app)
app.add_typer(learning.app)
app.add_typer(lab.app)


def main() -> None:
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # A damaged file gets our one line instead.
    try:
        app()
    except (ValueError, OSError) as error:
        from qpmsim import InputError

        if not isinstance(error, InputError | OSError):
            raise
        sys.exit(f"qpmsim: {error}")
