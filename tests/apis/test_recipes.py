import pytest
from mmengine.config import Config

from mmseg_iboxcla.apis.recipes import TrainOptions, build_config, fit_schedule
from mmseg_iboxcla.datasets.sources import read_sources
from mmseg_iboxcla.errors import UserError


def make_schedule_config(loop_type='EpochBasedTrainLoop'):
    return Config(
        dict(
            train_cfg=dict(type=loop_type, max_epochs=10, val_interval=2),
            default_hooks=dict(checkpoint=dict(interval=1)),
            param_scheduler=[dict(type='LinearLR', end=100), dict(type='PolyLR', end=7)],
        )
    )


def get_schedule(cfg):
    loop, checkpoint = cfg.train_cfg, cfg.default_hooks.checkpoint
    return loop.max_epochs, loop.val_interval, checkpoint.interval, cfg.param_scheduler[0].end


@pytest.mark.parametrize(
    ('epochs', 'steps_per_epoch', 'expected'),
    [
        pytest.param(None, 200, (10, 2, 1, 100), id='large dataset is unchanged'),
        pytest.param(None, 4, (125, 7, 7, 50), id='small dataset gets 500 steps'),
        pytest.param(30, 4, (30, 2, 2, 12), id='explicit epochs are kept'),
        pytest.param(100, 50, (100, 5, 1, 100), id='long epochs are each saved'),
        pytest.param(1, 4, (1, 2, 1, 2), id='warm-up has at least two steps'),
    ],
)
def test_fit_schedule_sets_epochs_intervals_and_warmup(epochs, steps_per_epoch, expected):
    cfg = make_schedule_config()
    fit_schedule(cfg, epochs, steps_per_epoch)
    assert get_schedule(cfg) == expected
    assert cfg.param_scheduler[1].end == 7


@pytest.mark.parametrize(('epochs', 'expected_epochs'), [(None, 10), (3, 3)])
def test_fit_schedule_sets_only_epochs_of_other_loops(epochs, expected_epochs):
    cfg = make_schedule_config('MaxMarginLoop')
    fit_schedule(cfg, epochs, 4)
    assert get_schedule(cfg) == (expected_epochs, 2, 1, 100)


@pytest.mark.parametrize(
    ('override', 'expected_epochs'),
    [('train_dataloader.batch_size=4', 500 // (16 // 4)), ('train_cfg.max_epochs=3', 3)],
)
def test_overrides_are_inputs_of_the_schedule_and_take_precedence(
    override, expected_epochs, data_root
):
    options = TrainOptions(data_root / 'TrainDataset', recipe='demo', cfg_options=[override])
    cfg = build_config(options, read_sources(options.data))
    assert cfg.train_cfg.max_epochs == expected_epochs


def test_unknown_label_type_is_rejected():
    with pytest.raises(UserError, match=r"labels must be one of .*'boxes'.*, got 'box'"):
        TrainOptions('data', labels='box')


def build_from_options(data, **options):
    options = TrainOptions(data, 'run', **options)
    return build_config(options, read_sources(options.data, options.negatives, options.unlabelled))


def save_config(cfg):
    cfg.launcher = 'none'
    cfg.dump('config.py')
    return 'config.py'


@pytest.mark.parametrize('labels', [None, 'boxes', 'scribbles', 'tags'])
def test_saved_config_keeps_the_options_that_are_not_passed(labels, data_root):
    data = data_root / 'TrainDataset'
    expected = build_from_options(
        data,
        recipe='demo',
        labels=labels,
        seed=7,
        epochs=3,
        ratio=[2, 1],
        unlabelled=[data_root / 'TestDataset/B/images'],
        val=data_root / 'TestDataset/A',
        test=data_root / 'TestDataset/B',
        format='masks',
        cfg_options=['train_dataloader.dataset.share=0.5', 'train_cfg.val_interval=1'],
    )
    recipe = save_config(expected)
    assert build_from_options(data, recipe=recipe).to_dict() == expected.to_dict()
    assert build_from_options(data, recipe=recipe, labels=labels).to_dict() == expected.to_dict()


def test_passed_options_replace_those_of_a_saved_config(data_root):
    data = data_root / 'TrainDataset'
    recipe = save_config(build_from_options(data, recipe='demo', labels='scribbles', seed=7))
    cfg = build_from_options(data, recipe=recipe, labels='boxes', seed=0, epochs=3)
    expected = build_from_options(data, recipe='demo', labels='boxes')
    assert cfg.train_dataloader == expected.train_dataloader
    assert (cfg.randomness.seed, cfg.train_cfg.max_epochs) == (0, 3)


@pytest.mark.parametrize('has_name', [True, False])
@pytest.mark.parametrize(
    ('recipe', 'expected_name'), [(None, 'config.py'), ('fast', 'config.py'), ('realtime',) * 2]
)
def test_resume_reads_the_saved_config_of_its_recipe(recipe, expected_name, has_name, data_root):
    cfg = build_from_options(data_root / 'TrainDataset', recipe='fast')
    if not has_name:  # As saved by release 0.1.0.
        cfg.pop('recipe_name')
    save_config(cfg)
    assert TrainOptions('data', '.', recipe, resume=True).recipe == expected_name
