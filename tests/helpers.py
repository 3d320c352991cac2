import contextlib
import gc
import io
import multiprocessing
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from PIL import Image

from mmseg_iboxcla.cli import main

REPOSITORY = Path(__file__).parent.parent
FIXTURE_MODEL = REPOSITORY / 'tests/fixtures/format_1.safetensors'
TINY_OVERRIDES = ('train_dataloader.batch_size=4', 'default_hooks.teacher.warmup=0')


class CliResult(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(*arguments):
    """Run the command in this process."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, 'argv', ['iboxcla', *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as error:
            status = error.code or 0
    if isinstance(status, str):
        return CliResult(1, out.getvalue(), err.getvalue() + status)
    return CliResult(status, out.getvalue(), err.getvalue())


def run_subprocess(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def find_free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return str(probe.getsockname()[1])


def run_script(path, *arguments):
    """Run a Python script in this process."""
    with mock.patch.object(sys, 'argv', [str(path), *map(str, arguments)]):
        runpy.run_path(str(path), run_name='__main__')


def disable_config_formatting():
    """Skip yapf, which only adds whitespace to dumped configs but takes 40% of a short run."""
    import mmengine.config.config

    mmengine.config.config.FormatCode = lambda text, **_: (text, False)


def _run_rank(environment, function, arguments):
    import torch

    gc.freeze()  # See `pytest_collection_finish`.
    os.environ.update(environment)
    sys.path.insert(0, os.getcwd())
    torch.set_num_threads(1)
    disable_config_formatting()
    function(*arguments)


def run_ranks(world_size, function, *arguments):
    """Call `function` in `world_size` new processes, as torchrun would; return the exit codes.

    They are forked from a server that has only run the imports, which saves 10 seconds each.
    """
    context = multiprocessing.get_context('forkserver')
    context.set_forkserver_preload(['mmseg_iboxcla.plugin', 'mmseg.apis', 'torch._dynamo'])
    shared = dict(os.environ, MASTER_ADDR='127.0.0.1', MASTER_PORT=find_free_port())
    processes = []
    for rank in map(str, range(world_size)):
        environment = dict(shared, RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=str(world_size))
        processes.append(context.Process(target=_run_rank, args=(environment, function, arguments)))
        processes[-1].start()
    has_failed = False
    for process in processes:
        process.join(timeout=0 if has_failed else 300)
        process.kill()  # A launcher stops the other ranks when one fails.
        process.join()
        has_failed |= process.exitcode != 0
    return [process.exitcode for process in processes]


def run_tool(name, *arguments, world_size=1):
    """Run a script of `tools/` in new processes, and require that it succeeds."""
    launcher = ('--launcher', 'pytorch') if world_size > 1 else ()
    path = REPOSITORY / 'tools' / name
    assert run_ranks(world_size, run_script, path, *arguments, *launcher) == [0] * world_size


def write_file(path, content=None, size=(64, 48), **options):
    """Write text, bytes, pixels or, with no content, a noise image of `size`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
    if content is None:
        seed = list(path.name.encode()) + list(path.parent.parent.name.encode())
        content = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(content).save(path, **options)
    return path


def make_rectangle_mask(box=(10, 8, 30, 28), value=255, size=(64, 48)):
    mask = np.zeros((*size[::-1], *np.shape(value)), np.uint8)
    mask[box[1] : box[3], box[0] : box[2]] = value
    return mask


def train_tiny_model(data_root, work_dir, **changes):
    from mmseg_iboxcla import train_model

    settings = dict(
        recipe='demo',
        labels='boxes',
        test=data_root / 'TestDataset',
        epochs=2,
        cfg_options=TINY_OVERRIDES,
    )
    return train_model(data_root / 'TrainDataset', work_dir, **settings | changes)
