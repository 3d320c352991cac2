"""Select the device and the precision, and tune CPU execution."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator

import torch

from mmseg_iboxcla.utils.concurrency import map_in_threads

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def get_autocast_dtype(device_type: str) -> torch.dtype:
    """Return the half-precision dtype that the device supports natively, or else float32."""
    if device_type == 'cuda':
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    # Emulated bfloat16 is several times slower than float32.
    if device_type == 'cpu' and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def select_device(name: str | None) -> torch.device:
    return torch.device(name or ('cuda' if torch.cuda.is_available() else 'cpu'))


def autocast(device: torch.device, dtype: torch.dtype | None = None) -> torch.autocast:
    """Enable mixed precision in `dtype`, by default the device's fastest. Float32 disables it."""
    dtype = dtype or get_autocast_dtype(device.type)
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def disable_malloc_trimming() -> None:
    """Stop glibc from unmapping each large tensor, only to fault its pages in again next step."""
    if platform.libc_ver()[0] == 'glibc':
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def map_with_two_workers[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Apply `function` to two items concurrently, each with half of PyTorch's CPU threads.

    With one worker, all intra-op threads stall whenever decoding or writing preempts one of them.
    """
    thread_count = torch.get_num_threads()
    threads_per_worker = (thread_count + 1) // 2

    def run_in_worker(item: Item) -> Result:
        if torch.get_num_threads() != threads_per_worker:
            torch.set_num_threads(threads_per_worker)
        return function(item)

    try:
        yield from map_in_threads(run_in_worker, items, workers=min(2, thread_count), buffer_size=2)
    finally:
        torch.set_num_threads(
            thread_count
        )  # The last setting is also the default of later threads.
