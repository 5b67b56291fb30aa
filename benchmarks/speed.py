"""Time qpmsim beside its peers at equal accuracy: `python -m benchmarks.speed [WORK...] [--json FILE]`.

Each contender is timed at the cheapest of its settings that meets the error; qpmsim is timed both so
("tuned") and at its defaults, and ratios are given to each, defaults first. Warm times are medians of rounds in which
the contenders take turns. Set-up time (forward / gradient) and peak memory come from a fresh process each.
"""

import argparse
import bisect
import itertools
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np

from benchmarks import truth
from benchmarks.contenders import cost, entrants
from benchmarks.work import WORKS


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory_mb():
    """This process's high-water mark, where the system reports one that is not inherited."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else float("nan")


def _cold(work_name, name, settings):
    work = WORKS[work_name]
    build, jobs = entrants(work)[name][0], []
    jax.devices()
    setup_s = seconds(lambda: jobs.append(build(work, **settings))) + seconds(jobs[0].forward)
    gradient_setup_s = seconds(jobs[0].gradient)
    return {"setup_s": setup_s, "gradient_setup_s": gradient_setup_s, "peak_mb": peak_memory_mb()}


def _cheapest(error_of, ladders, max_error):
    """The cheapest settings that meet the error or, if none does, that come within a tenth of the best."""
    best_errors = [error_of(ladder[-1]) for ladder in ladders]
    limit = max_error if min(best_errors) <= max_error else 1.1 * min(best_errors)
    firsts = [
        ladder[bisect.bisect(ladder, False, hi=len(ladder) - 1, key=lambda rung: error_of(rung) <= limit)]
        for ladder, best in zip(ladders, best_errors, strict=True)
        if best <= limit
    ]
    return min(firsts, key=cost)


def burst_seconds(function, least_s=0.25):
    """The median of a burst of calls, which leaves out cold caches and another library's spinning threads."""
    times = [seconds(function)]
    while sum(times) < least_s:
        times.append(seconds(function))
    return np.median(times)


def _race(jobs, least_s=20.0):
    """Median seconds, forward and gradient, over interleaved rounds."""
    times, start = {name: [] for name in jobs}, time.perf_counter()
    while len(next(iter(times.values()))) < 4 or time.perf_counter() - start < least_s:
        for name, job in jobs.items():
            times[name].append([burst_seconds(function) for function in job])
    return {name: np.median(rounds[1:], axis=0) for name, rounds in times.items()}  # Round 0 compiles.


def measure(work_name):
    work, rows, jobs = WORKS[work_name], {}, {}
    ideal = work.truth()
    batchings = [{}] if work.thick or len(work.specimen) == 1 else [{"batching": "map"}, {"batching": "vmap"}]
    for name, (build, ladders) in entrants(work).items():

        def error_of(settings, build=build):
            return truth.contrast_error(work.scope, build(work, **settings).forward(), ideal)

        if "baseline" in rows:  # The peers do the baseline's sum, so they need its settings.
            settings = rows["baseline"]["settings"]
        else:
            settings = _cheapest(error_of, ladders, work.max_error or rows.get("qpmsim", {}).get("error", np.inf))
        error = error_of(settings)
        rows[name] = {"work": work.title, "contender": name, "error": error, "settings": settings}
        for variant, batching in enumerate(batchings):
            jobs[name, variant] = build(work, **settings, **batching)
    times = _race(jobs)
    jobs.clear()
    for name, row in rows.items():
        best_ms = 1e3 * np.min([times[name, variant] for variant in range(len(batchings))], axis=0)
        row |= {"forward_ms": best_ms[0], "gradient_ms": best_ms[1]}
        row |= in_fresh_process(_cold, work_name, name, row["settings"])
    ours = rows["qpmsim"], rows.get("qpmsim tuned", rows["qpmsim"])
    for row, part in itertools.product(rows.values(), ("forward", "gradient")):
        row[f"{part}_ratios"] = [row[f"{part}_ms"] / own[f"{part}_ms"] for own in ours]
    return list(rows.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}; default all")
    parser.add_argument("--json", type=Path)
    arguments, results = parser.parse_args(), []
    for work_name in arguments.works or WORKS:
        rows = in_fresh_process(measure, work_name)
        print(f"\n{rows[0]['work']}")
        print(f"{'':12} forward ms        ratios  gradient ms        ratios   error   set-up s  peak MB")
        for row in rows:
            print(
                "{contender:12} {forward_ms:10.1f} {forward_ratios[0]:5.1f}x {forward_ratios[1]:5.1f}x "
                "{gradient_ms:12.1f} {gradient_ratios[0]:5.1f}x {gradient_ratios[1]:5.1f}x {error:7.2%} "
                "{setup_s:4.1f} /{gradient_setup_s:4.1f} {peak_mb:8.0f}  {settings}".format(**row),
                flush=True,
            )
        results += rows
    if arguments.json:
        arguments.json.write_text(json.dumps({"device": jax.devices()[0].device_kind, "results": results}, indent=1))


if __name__ == "__main__":
    main()
