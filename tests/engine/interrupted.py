"""Train one rank, and send it a signal at a given event."""

import itertools
import os
import signal
from pathlib import Path

from mmengine.config import Config

from mmseg_iboxcla.engine import WeakRunner


def train_until_event(config_path, work_dir, event='never', occurrence=0, signal_name=None):
    """`event` is a hook name, or 'writing SUFFIX' or 'replaced SUFFIX' for an atomic write."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    expected_action, _, suffix = event.partition(' ')
    counter = itertools.count(1)

    def interrupt_if_due(action, path=''):
        is_match = action == expected_action and str(path).endswith(suffix)
        if os.environ['RANK'] == '0' and is_match and next(counter) == occurrence:
            if action == 'writing':
                os.truncate(path, os.path.getsize(path) // 2)
            Path(work_dir, 'interrupted').touch()
            signal.raise_signal(signal.Signals[signal_name])

    replace, call_hook = os.replace, WeakRunner.call_hook

    def replace_with_interrupt(source, target):
        interrupt_if_due('writing', source)
        replace(source, target)
        interrupt_if_due('replaced', target)

    def call_hook_with_interrupt(runner, name, **arguments):
        interrupt_if_due(name)
        call_hook(runner, name, **arguments)
        if name == 'after_train_epoch':
            interrupt_if_due('writing', Path(work_dir, 'last_checkpoint'))

    os.replace, WeakRunner.call_hook = replace_with_interrupt, call_hook_with_interrupt
    cfg = Config.fromfile(config_path)
    launcher = 'none' if os.environ['WORLD_SIZE'] == '1' else 'pytorch'
    cfg.merge_from_dict(dict(work_dir=work_dir, resume=True, launcher=launcher))
    WeakRunner.from_cfg(cfg).train()
