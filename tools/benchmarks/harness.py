"""Time implementations alternately, in one process each to separate their peak memory."""

import multiprocessing
import os
import re
import resource
import statistics
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

_state = {}


def _get_peak_megabytes():
    torch = sys.modules.get('torch')
    if torch and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**20
    # This process's `ru_maxrss` would start from its parent's.
    peak_kilobytes = int(re.search(r'VmHWM:\s*(\d+)', Path('/proc/self/status').read_text())[1])
    return max(peak_kilobytes, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 2**10


def _prepare_worker(implementation):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.filterwarnings('ignore', 'Multi-processing start method')
    _state['workload'] = implementation()


def _time_once():
    start = time.perf_counter()
    _state['workload']()
    torch = sys.modules.get('torch')
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def run_benchmark(implementations, repeats, warm_ups):
    """Measure the median seconds and peak memory of the callable that each factory returns."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context('spawn')
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in implementations
        }
        for name, pool in pools.items():
            pool.submit(_prepare_worker, implementations[name]).result()
        times = {name: [] for name in pools}
        for _ in range(warm_ups + repeats):
            for name, pool in pools.items():
                times[name].append(pool.submit(_time_once).result())
        return {
            name: dict(
                seconds=statistics.median(times[name][warm_ups:]),
                megabytes=pool.submit(_get_peak_megabytes).result(),
            )
            for name, pool in pools.items()
        }
