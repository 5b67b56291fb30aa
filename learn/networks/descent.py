"""Training a network by AdamW, with progress, curves and checkpoints."""

import functools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from learn.networks.weights import Network
from learn.storage import OtherRunError, named_leaves, read_model, refilled, write_model
from qpmsim import InputError
from qpmsim.progress import progress
from qpmsim.threads import mapped_ahead

Loss = Callable[[Any, Any], tuple[jax.Array, dict[str, jax.Array]]]
"""Of a module and a batch: the loss, and other figures to record. It must be hashable, and is compiled once."""
Curves = dict[str, list[float]]

CHECKPOINT_SECONDS = 10.0


class Course(NamedTuple):
    steps: int
    rate: float
    """The peak, after a short rise; it then falls along a cosine."""
    points: int = 50
    """How many the curves have."""
    checkpoint: str | Path | None = None
    identity: str = ""
    """Of the data and the settings, to tell this run's checkpoint from another's."""
    verbose: bool = False


_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99), optax.add_decayed_weights(0.02))


@functools.partial(jax.jit, static_argnames=("graph", "loss"), donate_argnames="state")
def _step(graph: nnx.GraphDef, loss: Loss, state: Any, batch: Any, rate: float) -> tuple[Any, dict[str, jax.Array]]:
    weights, moments = state
    (value, figures), gradient = jax.value_and_grad(lambda w: loss(nnx.merge(graph, w), batch), has_aux=True)(weights)
    change, moments = _OPTIMISER.update(gradient, moments, weights)
    return (jax.tree.map(lambda old, step: old - rate * step, weights, change), moments), {"loss": value} | figures


def descend(
    network: Network,
    loss: Loss,
    batch_at: Callable[[int], Any],
    course: Course,
    validate: Callable[[Network], Mapping[str, float]] | None = None,
) -> tuple[Network, Curves]:
    """`batch_at` depends on the step alone, so a run that resumes ends where an unbroken one would."""
    state, curves = (network.weights, jax.jit(_OPTIMISER.init)(network.weights)), {"step": []}
    if course.checkpoint is not None and Path(course.checkpoint).exists():
        record, arrays = read_model(course.checkpoint, "checkpoint")
        if record["identity"] != course.identity:
            raise OtherRunError(
                f"{course.checkpoint}: is from a run with other data or settings; "
                "repeat those to finish it, or pass --overwrite to start again"
            )
        state, curves = refilled(state, arrays), record["curves"]
    state, done = jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)), state), int(max(curves["step"], default=0))
    marks = set(np.linspace(0, course.steps, course.points + 1).round().astype(int).tolist())
    recent, saved_at = [], time.monotonic()
    with progress(course.steps, done, "training steps", course.verbose) as reach:
        for step, batch in enumerate(mapped_ahead(batch_at, range(done, course.steps)), done + 1):
            state, figures = _step(network.graph, loss, state, batch, course.rate * _pace(step / course.steps))
            recent.append(figures)
            if step in marks:
                point = {name: np.mean([each[name] for each in recent]) for name in figures} | {"step": step}
                if not np.isfinite(point["loss"]):
                    raise InputError(f"training diverged at step {step}; lower the rate from {course.rate:g}")
                for name, value in {
                    **point,
                    **(validate(Network(network.graph, state[0])) if validate else {}),
                }.items():
                    curves.setdefault(name, []).append(float(value))
                recent = []
                if course.checkpoint is not None and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    record = {"kind": "checkpoint", "identity": course.identity, "curves": curves}
                    write_model(course.checkpoint, record, named_leaves(state), overwrite=True)
                    saved_at = time.monotonic()
            reach(step)
    return Network(network.graph, state[0]), curves


def _pace(share: float) -> float:
    return float(min(share / 0.05, 0.01 + 0.99 * np.cos(np.pi / 2 * share) ** 2))
