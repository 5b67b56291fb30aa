"""How the command has JAX compile. In a user's own program none of this is switched on."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

MOST_CACHED_BYTES = 2**30
QUICK_FLAGS = "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1"
"""A third less compiling on a CPU, for code that is as fast."""

_state: dict[str, Any] = {}


def configure() -> None:
    """Before JAX is imported. Whatever the user has set in the environment stands."""
    os.environ.setdefault("XLA_FLAGS", QUICK_FLAGS)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    _state["configured"] = True
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):  # Without a home to write to, it compiles each time.
            cache = platformdirs.user_cache_path("qpmsim") / "compiled"
            cache.mkdir(0o700, parents=True, exist_ok=True)
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(_state.setdefault("cache", cache))
    show = warnings.showwarning

    def unless_of_cache(message: Warning | str, *where: Any) -> None:
        if "persistent compilation cache" not in str(message):
            return show(message, *where)
        _state["damaged"] = True

    warnings.showwarning = unless_of_cache


def tidy_cache() -> None:
    """JAX never replaces an entry that a kill or a full disk cut short, and its own eviction is slow."""
    cache: Path | None = _state.get("cache")
    with contextlib.suppress(OSError):  # Another command may be tidying too.
        if cache and (_state.get("damaged") or sum(e.stat().st_size for e in os.scandir(cache)) > MOST_CACHED_BYTES):
            shutil.rmtree(cache)


@contextlib.contextmanager
def hasty(brief: bool) -> Iterator[None]:
    """Code for `brief` work is left unoptimised: it compiles in under half the time, and runs half as fast."""
    import jax

    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", before or (brief and "configured" in _state))
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)
