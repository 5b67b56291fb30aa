"""Work on a Dask cluster."""

import collections
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from qpmsim import InputError
from qpmsim.files.records import VERSION

T = TypeVar("T")

_built: dict[str, Callable[[Any], Any]] = {}
_building = threading.Lock()


def on_cluster(scheduler: str, build: Callable[[], Callable[[Any], T]], items: Iterable[Any]) -> Iterator[T]:
    """`map(build(), items)`, in order. Each worker builds once, and so keeps its compiled code.

    What a lost worker was doing is done again by another.
    """
    try:
        import distributed.comm.addressing
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'qpmsim[cluster]'") from None
    try:
        distributed.comm.addressing.get_address_host_port(scheduler)  # A client hangs on a malformed one.
        client: Any = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler answers there ({error})") from None
    with client:
        # A task, since scattered data would be lost with the worker that held it.
        token, ahead = uuid.uuid4().hex, collections.deque()
        builder = client.submit(lambda: build, key=f"qpmsim-{token}")
        for item in items:
            ahead.append(client.submit(_run, token, VERSION, builder, item, pure=False))
            while len(ahead) > 4 + 3 * sum(client.nthreads().values()):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _run(token: str, version: str, build: Callable[[], Callable[[Any], T]], item: Any) -> T:
    if version != VERSION:
        raise InputError(f"a worker has qpmsim {VERSION} and this machine {version}, whose results would differ")
    with _building:
        if token not in _built:
            for old in list(_built)[:-1]:
                del _built[old]
            _built[token] = build()
        work = _built[token]
    return work(item)
