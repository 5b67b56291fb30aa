"""A report's parts, and the page that holds them."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from qpmsim.files.records import VERSION

_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


class Picture(NamedTuple):
    png: str
    width_px: int
    caption: str


class Section(NamedTuple):
    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()
    """Its first row is the header."""
    pictures: Sequence[Picture] = ()


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """Labels are drawn as they were typed, and are not taken for mathematics."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(width: float = 5.2, height: float = 3.8) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def picture(figure: Any, caption: str) -> Picture:
    figure.savefig(png := io.BytesIO(), format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return Picture(base64.b64encode(png.getvalue()).decode(), round(100 * figure.get_figwidth()), caption)


def with_interval(value: float, interval: Sequence[float], style: str = ".3f") -> str:
    return f"{value:{style}} ({interval[0]:{style}} to {interval[1]:{style}})"


def page(title: str, lead: str, notes: Sequence[str], sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("qpmlab", "reports"), autoescape=True)
    return templates.get_template("page.html").render(
        title=title, lead=lead, notes=notes, sections=sections, version=VERSION
    )
