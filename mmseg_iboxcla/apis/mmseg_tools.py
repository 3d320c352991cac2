"""Run mmseg's own training and test scripts."""

import runpy
from importlib.resources import files

from mmengine.config import Config

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.engine.config_overrides import merge_overrides


def run_mmseg_tool(name: str) -> None:
    """Run a script on the command line's arguments, after checking the keys of `--cfg-options`.

    Args:
        name: 'train.py' or 'test.py'.
    """
    script = runpy.run_path(str(files('mmseg') / '.mim/tools' / name))
    arguments = script['parse_args']()
    if arguments.cfg_options:
        merge_overrides(Config.fromfile(arguments.config), arguments.cfg_options)
    script['main']()
