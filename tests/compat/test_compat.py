import os
import sys
from unittest import mock

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import LoggerHook
from mmengine.runner import CheckpointLoader, Runner
from safetensors.torch import save_file

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla.engine.base_runner import BaseRunner
from mmseg_iboxcla.errors import FileError
from tests.helpers import FIXTURE_MODEL, REPOSITORY, run_subprocess, write_file

FIXTURE_CHECKPOINT = REPOSITORY / 'tests/fixtures/release_0_1/run/epoch_36.pth'


class PickledCall:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_missing_compiled_operator_is_reported():
    from mmcv.ops import nms

    with pytest.raises(RuntimeError, match=r'compiled operator `nms`.*mmcv 2\.1'):
        nms(torch.zeros(1, 4), torch.zeros(1), 0.5)


def test_operator_stub_is_not_detected_as_compiled_mmcv():
    from mmcv.utils.ext_loader import check_ops_exist
    from mmengine.utils.dl_utils import mmcv_full_available

    assert (mmcv_full_available(), check_ops_exist()) == (False, False)


def test_checkpoint_with_code_is_rejected(tmp_path):
    from mmengine.logging import HistoryBuffer

    for call in [(os.mkdir, (str(tmp_path / 'ran'),)), (getattr, (HistoryBuffer, '__init__'))]:
        torch.save(dict(state_dict={}, extra=PickledCall(*call)), tmp_path / 'a.pth')
        with pytest.raises(FileError, match=r'a\.pth: .*holds code'):
            CheckpointLoader.load_checkpoint(str(tmp_path / 'a.pth'))
    assert not (tmp_path / 'ran').exists()


@pytest.mark.parametrize('source', [FIXTURE_CHECKPOINT, FIXTURE_MODEL])
@pytest.mark.parametrize('length', [0, 3, 5000])
def test_truncated_checkpoint_is_reported(length, source, tmp_path):
    path = write_file(tmp_path / f'a{source.suffix}', source.read_bytes()[:length])
    with pytest.raises(FileError, match=rf'a\{source.suffix}: this checkpoint is damaged'):
        CheckpointLoader.load_checkpoint(str(path))


@pytest.mark.parametrize(
    'text',
    ['open("ran", "w")', 'a = open("ran", "w")', '_base_ = "b.py"', 'a = "{{$A:b}}"', 'a = ('],
)
def test_config_code_in_a_checkpoint_is_not_executed(text, tmp_path):
    from mmseg.apis import MMSegInferencer

    stored = dict(meta=dict(cfg=text, config=text), message_hub=dict(runtime_info=dict(cfg=text)))
    torch.save(stored, tmp_path / 'a.pth')
    with pytest.raises(ValueError, match='Cannot find the config'):
        MMSegInferencer(None, str(tmp_path / 'a.pth'))
    assert CheckpointLoader.load_checkpoint(str(tmp_path / 'a.pth'))['meta'] == {}
    assert not os.path.exists('ran')


def test_third_party_pth_keeps_its_config():
    from mmengine.logging import MessageHub

    text = Config(dict(model=dict(type='ResNet', out_indices=(0, -1), mean=[0.5]))).pretty_text
    hub = MessageHub('third_party')
    hub.update_scalar('loss', 0.5)
    hub.update_info('cfg', text)
    weights = dict(weight=torch.arange(3.0))
    torch.save(dict(state_dict=weights, meta=dict(cfg=text), message_hub=hub.state_dict()), 'a.pth')
    checkpoint = CheckpointLoader.load_checkpoint('a.pth')
    torch.testing.assert_close(checkpoint['state_dict'], weights)
    assert checkpoint['meta']['cfg'] == checkpoint['message_hub']['runtime_info']['cfg'] == text


@pytest.mark.parametrize('metadata', [None, dict(format='pt')])
def test_third_party_safetensors_loads(metadata):
    from mmengine.runner import load_checkpoint

    source, target = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    save_file(source.state_dict(), 'a.safetensors', metadata)
    load_checkpoint(target, 'a.safetensors', strict=True)
    torch.testing.assert_close(target.state_dict(), source.state_dict())


@pytest.mark.parametrize(
    ('imports', 'expected_class'), [(['mmseg_iboxcla.plugin'], BaseRunner), (['other'], Runner)]
)
def test_stock_runner_is_replaced_only_for_plugin_configs(imports, expected_class, monkeypatch):
    monkeypatch.setattr(Runner, '__init__', lambda self, **_: None)
    cfg = Config(dict(model={}, work_dir='.', custom_imports=dict(imports=imports)))
    assert type(Runner.from_cfg(cfg)) is expected_class


@pytest.mark.usefixtures('mmseg_scope')
@pytest.mark.parametrize('dtype', ['bfloat16', 'float32'])
def test_mixed_precision_on_any_device(dtype):
    from mmengine.device import get_device
    from mmengine.optim import build_optim_wrapper

    layer = torch.nn.Linear(2, 2).to(get_device())
    cfg = dict(type='AmpOptimWrapper', dtype=dtype, optimizer=dict(type='SGD', lr=1))
    with build_optim_wrapper(layer, cfg).optim_context(layer):
        assert layer(layer.bias).dtype == getattr(torch, dtype)


@pytest.mark.parametrize(('rank', 'written'), [(0, ['{"mDice": 0.5}']), (1, [])])
def test_only_rank_0_writes_the_test_scores(rank, written, tmp_path, monkeypatch):
    monkeypatch.setattr('mmengine.dist.utils.get_rank', lambda group: rank)
    runner = mock.MagicMock(log_dir=str(tmp_path), timestamp='scores')
    runner.log_processor.get_log_after_epoch.return_value = dict(mDice=0.5), ''
    hook = LoggerHook()
    hook.before_run(runner)
    monkeypatch.setattr(Runner, 'test', lambda self: hook.after_test_epoch(runner))
    monkeypatch.setattr(Runner, '__init__', lambda self: setattr(self, '_hooks', [hook]))
    BaseRunner().test()
    assert [path.read_text() for path in tmp_path.glob('*.json')] == written


@pytest.mark.slow
def test_reading_and_scoring_start_without_torch():
    modules = (
        'cli',
        'annotations.validation',
        'annotations.reader',
        'evaluation.reports.html_report',
    )
    modules += 'structures.geometry', 'fileio.model_file', 'fileio.png', 'fileio.video'
    imports = ''.join(f'import mmseg_iboxcla.{module}\n' for module in modules)
    assert (
        run_subprocess(sys.executable, '-c', f'{imports}import sys; print("torch" in sys.modules)')
        == 'False\n'
    )


COMPARE_MMENGINE = """
import pkgutil, sys
import mmengine.hooks, mmengine.model, mmengine.runner

def list_attributes():
    modules = [module for name, module in sys.modules.items() if name.startswith('mmengine')]
    classes = [c for m in modules for c in vars(m).values() if isinstance(c, type)]
    owners = [pkgutil, *modules, *(c for c in classes if c.__module__.startswith('mmengine'))]
    functions = {
        (owner.__name__, name): value
        for owner in owners
        for name, value in vars(owner).items()
        if callable(value) or isinstance(value, classmethod)
    }
    return functions | dict(mmengine.runner.CheckpointLoader._schemes)

def print_changes():
    after = list_attributes()
    print([key for key, value in before.items() if after[key] is not value])

before = list_attributes()
import mmseg_iboxcla.models.losses
print_changes()
import mmseg_iboxcla.plugin
print_changes()
"""


@pytest.mark.slow
def test_losses_patch_nothing_and_plugin_patches_only_two_functions():
    lines = run_subprocess(sys.executable, '-c', COMPARE_MMENGINE).splitlines()
    assert lines == ['[]', "[('Runner', 'from_cfg'), '']"]  # '' is the local checkpoint loader.
