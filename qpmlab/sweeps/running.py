"""Running a sweep: its tasks, where they run, and resuming."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import learn
from learn.storage import fingerprint
from qpmlab.cluster import on_cluster
from qpmlab.resumable import check_folder, resumable_folder
from qpmlab.sweeps import results
from qpmlab.sweeps.axes import Axes, changes_of, name_of
from qpmlab.sweeps.bench import Bench, Row
from qpmlab.sweeps.metrics import USUAL, Metric, named_metrics
from qpmlab.sweeps.settings import Setting, known_settings
from qpmlab.sweeps.solvers import options_of, solver
from qpmlab.sweeps.specimens import Setup, set_up, with_room_for
from qpmsim import InputError, Microscope
from qpmsim.batching import on_next_device
from qpmsim.files.records import VERSION
from qpmsim.progress import progress
from qpmsim.threads import CORES, mapped_ahead
from recon.pipeline import check_options, is_built_in

if TYPE_CHECKING:
    import xarray

MAX_ROWS = 10**7
MOST_LANES, MOST_LANE_PIXELS = 12, 2**21

Task = tuple[int, range]
"""A cell, and some points."""


def sweep(
    cells: Any,
    axes: Mapping[str, Any],
    scope: Microscope | str | Path | None = None,
    *,
    repeats: int | None = None,
    samples: int | None = None,
    classifier: Any = None,
    metrics: Sequence[str | Metric] | Mapping[str, Metric] = USUAL,
    fidelity: str | None = None,
    seed: int = 0,
    output: str | Path | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    **reading: Any,
) -> "xarray.Dataset":
    """Each metric for each cell at each point. `docs/sweeps.md` has the names and the options.

    With an `output` folder the result is saved there, and the same call resumes after an interruption.
    """
    setup, metrics = set_up(cells, scope, repeats, seed, fidelity, **reading), named_metrics(metrics)
    model = learn.load_model(classifier) if isinstance(classifier, str | Path) else classifier
    if getattr(model, "input", "phase") != "phase":
        raise InputError("this classifier takes intensity images, and a sweep gives it the reconstructed phase")
    points = checked_axes(axes, setup, samples, seed)
    setup = with_room_for(setup, points.survey())
    results.refuse_clashes([*points.values, *metrics])
    if len(points) * len(setup.specimens) > MAX_ROWS:
        raise InputError(
            f"{len(points):,} points of {len(setup.specimens):,} cells are past the limit of {MAX_ROWS:,} rows"
        )
    lanes, size = _sizes(points, setup)
    tasks = [
        (cell, range(start, min(start + size, len(points))))
        for start in range(0, len(points), size)
        for cell in range(len(setup.specimens))
    ]
    build = functools.partial(_worker, setup, points, lanes, metrics, model)
    table = results.Table(points, setup, list(metrics), seed)

    with contextlib.ExitStack() as stack:
        work, done = None, 0
        if output is not None:
            check_folder(Path(output), overwrite, results.RECORD, results.FILES)
            identity = {"qpmsim": VERSION, "study": _identity(setup, points, metrics, model)}
            work = stack.enter_context(resumable_folder(Path(output), identity, overwrite))
            done = work.resume_at(1)
            for task, note in zip(tasks, work.rows(), strict=False):
                table.add(*task, note["rows"])
        with progress(len(tasks), done, "parts of the sweep", verbose) as reach:
            for count, rows in enumerate(mapped(build, tasks[done:], scheduler), done + 1):
                table.add(*tasks[count - 1], rows)
                if work is not None:
                    work.note({"rows": np.array([rows], object)})
                reach(count)
        found = table.dataset()
        if work is not None:
            results.save(found, work.data)
            check_folder(Path(output or ""), overwrite, results.RECORD, results.FILES)
    return found


def mapped(build: Callable[[], Callable[[Any], Any]], tasks: Iterable[Any], scheduler: str | None) -> Iterator[Any]:
    return (
        on_cluster(scheduler, build, tasks)
        if scheduler
        else mapped_ahead(build(), tasks, max(CORES, jax.local_device_count()) + 1)
    )


def checked_axes(table: Mapping[str, Any], setup: Setup, samples: int | None, seed: int) -> Axes:
    """Every name is checked now, also those of methods, so that no slip costs a run."""
    given = [value for name, value in table.items() if name.endswith("method")]
    methods = [each for value in given for each in (value if isinstance(value, list | tuple) else [value])]
    kinds = {type(specimen.phantom): specimen.phantom for specimen in setup.specimens}
    known = [known_settings(phantom, setup.scope, options_of(methods)) for phantom in kinds.values()]
    axes = Axes(
        table,
        {name: setting for name, setting in known[0].items() if all(name in each for each in known)},
        samples,
        seed,
    )
    for point in axes.survey():
        options = setup.reconstruction | dict(changes_of(point, "solver"))
        solver(**options)
        if is_built_in(options.get("method")):
            check_options(
                setup.scope,
                **{name: options[name] for name in {"method", "background", "unwrapping", "sign"} & set(options)},
            )
    return axes


def _sizes(points: Axes, setup: Setup) -> tuple[int, int]:
    """How many optics are imaged at once, and how many points a task has."""
    optics, each = points.count_in("optics"), points.count_in("camera", "solver")
    most = np.clip(
        MOST_LANE_PIXELS // max(math.prod(one.phantom.shape or ()) for one in setup.specimens), 1, MOST_LANES
    )
    lanes = math.ceil(optics / math.ceil(optics / most))
    return lanes, (optics * each * max(1, 16 // (optics * each)) if optics * each <= 256 else lanes * each)


def _worker(
    setup: Setup, points: Axes, lanes: int, metrics: dict[str, Metric], classifier: Any
) -> Callable[[Task], list[Row]]:
    varied: list[Setting] = [
        points.settings[name] for name in points.values if points.settings[name].owner not in ("phantom", "solver")
    ]
    bench = Bench(setup, points.survey(), varied, lanes, metrics, classifier)

    def run(task: Task) -> list[Row]:
        with on_next_device():
            return bench.run(setup.specimens[task[0]], [points[index] for index in task[1]])

    return run


def _identity(setup: Setup, points: Axes, metrics: dict[str, Metric], classifier: Any) -> str:
    """A function counts by its source, a file by its bytes, and a classifier by its state."""

    def content(value: Any) -> Any:
        if isinstance(value, str | Path) and Path(value).suffix and Path(value).is_file():
            return Path(value).read_bytes()
        if isinstance(value, functools.partial):
            return content(value.func), value.args, value.keywords
        if inspect.isfunction(value):
            try:
                return inspect.getsource(value)
            except OSError:
                return value.__code__.co_code, [each for each in value.__code__.co_consts if not inspect.iscode(each)]
        if hasattr(value, "__dict__"):
            return name_of(value), jax.tree.map(
                content, {name: each for name, each in vars(value).items() if name[0] != "_"}
            )
        return list(map(content, value)) if isinstance(value, list) else value

    settings = [(*setting, content(value)) for setting, value in points.fixed.items()]
    settings += [(name, content(values)) for name, values in points.values.items()]
    shapes = [specimen.phantom.shape for specimen in setup.specimens]
    functions = {name: content(metric) for name, metric in metrics.items()}
    return fingerprint(
        setup.specimens, shapes, setup.scope.to_table(), setup.reconstruction, settings, functions, content(classifier)
    )
