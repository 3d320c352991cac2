"""Inheritance rules of the configs, and the pipeline builder."""

import ast
from pathlib import Path

import pytest
from mmengine.config import Config

CONFIG_DIRECTORY = Path(__file__).resolve().parents[1] / 'configs'
BASE_DIRECTORY = CONFIG_DIRECTORY / '_base_'
CONFIG_PATHS = sorted(
    path for path in CONFIG_DIRECTORY.rglob('*.py') if path.stem not in ('__init__', 'pipelines')
)
RECIPE_NAMES = ('fast', 'best', 'realtime', 'realtime_cnn', 'light', 'paper', 'msrc21_tags')

for_each_config = pytest.mark.parametrize(
    'path', CONFIG_PATHS, ids=lambda path: str(path.relative_to(CONFIG_DIRECTORY))
)


def get_parent_paths(path):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == '_base_':
            value = ast.literal_eval(node.value)
            names = [value] if isinstance(value, str) else value
            return [(path.parent / name).resolve() for name in names]
    return []


def compute_depth(path):
    return 1 + max(map(compute_depth, get_parent_paths(path)), default=0)


def load_config(path):
    return Config.fromfile(path, import_custom_modules=False, format_python_code=False)


@for_each_config
def test_inheritance_is_at_most_four_files_deep(path):
    assert compute_depth(path) <= 4


@pytest.mark.parametrize('name', RECIPE_NAMES)
def test_recipe_inherits_only_from_base_directory(name):
    (path,) = CONFIG_DIRECTORY.glob(f'*/{name}.py')
    parent_paths = get_parent_paths(path)
    assert parent_paths
    assert all(parent.is_relative_to(BASE_DIRECTORY) for parent in parent_paths)


@for_each_config
def test_config_loads_and_dumps_as_plain_data(path, tmp_path):
    config = load_config(path)
    dump_path = tmp_path / 'config.py'
    config.dump(dump_path)
    assert all(isinstance(node, ast.Assign) for node in ast.parse(dump_path.read_text()).body)
    assert load_config(dump_path).to_dict() == config.to_dict()


@pytest.mark.parametrize('name', RECIPE_NAMES)
def test_recipe_exports_the_shared_transforms(name):
    (path,) = CONFIG_DIRECTORY.glob(f'*/{name}.py')
    expected_names = {'load_image', 'resize', 'flip_views', 'test_pipeline', 'tta_pipeline'}
    if path.parent.name == 'iboxcla':
        expected_names |= {'load_boxes', 'finish_training', 'finish_testing'}
    assert expected_names <= set(load_config(path))


@pytest.mark.parametrize('train_pipeline', [None, [dict(type='LoadLabels')]])
def test_set_pipelines_updates_every_pipeline(train_pipeline, tmp_path):
    parent_path, path = CONFIG_DIRECTORY / 'iboxcla/paper.py', tmp_path / 'custom.py'
    path.write_text(
        f"_base_ = '{parent_path}'\n"
        'from mmseg_iboxcla.configs._base_.pipelines import set_pipelines\n'
        f'set_pipelines(_base_, test_size=(96, 64), train_pipeline={train_pipeline})\n'
    )
    config = load_config(path)
    resize = dict(type='Resize', scale=(96, 64), keep_ratio=False, interpolation='area')
    expected = [config.load_image, resize, dict(type='LoadLabels'), dict(type='PackWeakInputs')]
    assert config.resize == resize
    assert config.test_pipeline == expected
    assert config.val_dataloader.dataset.pipeline == expected
    assert config.test_dataloader.dataset.pipeline == expected
    assert config.tta_pipeline == [config.load_image, resize, config.flip_views]
    inherited_pipeline = load_config(parent_path).train_dataloader.dataset.pipeline
    assert config.train_dataloader.dataset.pipeline == (train_pipeline or inherited_pipeline)

    config.merge_from_dict({'val_dataloader.dataset.pipeline.1.scale': (32, 32)})
    assert config.test_dataloader.dataset.pipeline == expected
    assert config.resize == resize
