import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import save_file

import mmseg_iboxcla.plugin  # noqa: F401
from mmseg_iboxcla import Predictor
from mmseg_iboxcla.demo.frames import generate_frame, write_dataset
from mmseg_iboxcla.errors import FileError, UserError
from mmseg_iboxcla.evaluation.functional.overlap import compute_dice
from mmseg_iboxcla.fileio.model_file import METADATA_KEY, read_model_file, write_model_file
from tests.helpers import FIXTURE_MODEL, run_cli, write_file

# isort: split
from mmseg.registry import MODELS


def test_format_1_file_predicts_the_stored_probabilities():
    predictor = Predictor(FIXTURE_MODEL, exact=True)
    assert predictor.spec.classes == ['background', 'polyp']
    y, x = np.mgrid[:64, :80]
    pattern = np.dstack([200 - y, 110 - 30 * (np.hypot(x - 40, y - 30) < 14), 60 + x // 2])
    probabilities = predictor(pattern.astype(np.uint8)).probabilities[1]
    assert probabilities[[30, 30, 5], [40, 54, 5]].tolist() == pytest.approx(
        [0.7703, 0.6425, 0.0144], abs=2e-3
    )
    image, mask = generate_frame(np.random.default_rng(5))
    assert compute_dice(predictor(image).mask > 0, mask > 0) > 0.6


@pytest.mark.parametrize(
    ('backbone', 'message'),
    [
        (dict(type='os.mkdir', path='ran'), 'os.mkdir, which is not a registered'),
        (dict(type='Unknown'), 'Unknown, which is not a registered'),
        (dict(type='mmpretrain.HuggingFaceClassifier'), 'not a registered'),
        (dict(type='ResNet', depth=18, pretrained='file.pth'), 'it sets pretrained'),
        (
            dict(type='TimmBackbone', model_name='hf-hub:timm/resnet18'),
            "model_name must be in .*, got 'hf-hub",
        ),
        (dict(type='ResNet', depth=18), 'another model'),
    ],
)
def test_model_file_can_only_name_registered_types(backbone, message, tmp_path):
    spec, weights = read_model_file(FIXTURE_MODEL)
    spec = dataclasses.replace(spec, model=spec.model | dict(backbone=backbone))
    write_model_file(tmp_path / 'model.safetensors', spec, weights)
    with pytest.raises(FileError, match=f'model.safetensors: .*{message}'):
        Predictor(tmp_path / 'model.safetensors')


def test_foreign_truncated_and_newer_files_are_rejected(tmp_path):
    path = tmp_path / 'model.safetensors'
    for metadata, message in [
        (None, 'not a model of mmseg_iboxcla'),
        ({METADATA_KEY: json.dumps(dict(format_version=99))}, 'format 99.*Upgrade'),
    ]:
        save_file({}, path, metadata)
        with pytest.raises(FileError, match=message):
            Predictor(path)
    with pytest.raises(FileError, match='cannot be read'):
        Predictor(write_file(path, FIXTURE_MODEL.read_bytes()[:-100]))


VIT = dict(type='TimmBackbone', model_name='vit_small_patch14_dinov2', depth=2, embed_dim=48)
VIT |= dict(out_indices=(0, 1), img_size=70, dynamic_img_size=True)


def write_random_model(path, backbone):
    spec, _ = read_model_file(FIXTURE_MODEL)
    model = spec.model | dict(
        backbone=backbone,
        neck=dict(type='TokenNeck', unfold=True),
        decode_head=dict(type='IBoxCLAHead', num_classes=2, levels=3),
        presence_head=dict(type='PresenceHead'),
        test_cfg=dict(temperature=0.5, presence=0.999, peak_weight=0.1, scales=(1, 0.75)),
    )
    write_model_file(
        path, dataclasses.replace(spec, model=model), MODELS.build(model).student.state_dict()
    )
    return path


@pytest.mark.usefixtures('mmseg_scope')
@pytest.mark.parametrize('backbone', [None, VIT], ids=['convolutional', 'transformer'])
@pytest.mark.slow
def test_onnx_matches_pytorch_at_any_batch_size(backbone, tmp_path):
    import onnxruntime

    model = (
        write_random_model(tmp_path / 'vit.safetensors', backbone) if backbone else FIXTURE_MODEL
    )
    result = run_cli('export', model, '--out', tmp_path / 'model.onnx')
    assert result.status == 0, result.err
    reference, exported = Predictor(model, exact=True), Predictor(tmp_path / 'model.onnx')
    image, _ = generate_frame(np.random.default_rng(5), size=reference.spec.size[0])
    expected = reference(image).probabilities
    np.testing.assert_allclose(exported(image).probabilities, expected, atol=1e-3)
    session = onnxruntime.InferenceSession(tmp_path / 'model.onnx')
    batch = np.stack([image.transpose(2, 0, 1)] * 5).astype(np.float32)
    np.testing.assert_allclose(session.run(None, {'images': batch})[0][4], expected, atol=1e-3)
    assert b'site-packages' not in (tmp_path / 'model.onnx').read_bytes()


@pytest.fixture
def low_presence_model(tmp_path):
    """The fixture model, with a head that gives every image a confidence of 0.27."""
    spec, weights = read_model_file(FIXTURE_MODEL)
    model = spec.model | dict(presence_head=dict(type='PresenceHead'))
    head = MODELS.build(model).presence_head.state_dict(prefix='presence_head.')
    head['presence_head.classifier.bias'].fill_(-1)
    path = tmp_path / 'low_presence_model.safetensors'
    write_model_file(path, dataclasses.replace(spec, model=model), weights | head)
    return path


@pytest.mark.usefixtures('mmseg_scope')
def test_image_below_the_presence_threshold_has_no_findings(low_presence_model, tmp_path):
    image, _ = generate_frame(np.random.default_rng(5), size=96)
    ungated = Predictor(FIXTURE_MODEL)(image)
    assert ungated.findings
    assert not Predictor(low_presence_model)(image).mask.any()
    assert np.array_equal(Predictor(low_presence_model, presence=0)(image).mask, ungated.mask)
    arguments = (
        'predict',
        low_presence_model,
        write_file(tmp_path / 'in/a.png', image),
        '--out',
        tmp_path / 'out',
    )
    assert run_cli(*arguments, '--presence', 0.01).status == 0
    assert 'a.png' in (tmp_path / 'out/findings.csv').read_text()
    assert 'presence must be in [0, 1), got 50' in run_cli(*arguments, '--presence', 50).err
    with pytest.raises(FileError, match='presence built in'):
        Predictor(write_file(tmp_path / 'model.onnx', b''), presence=0.1)


@pytest.mark.parametrize(
    ('setting', 'message'),
    [
        (dict(presense=0), 'must be one of .*; got presense'),
        (dict(presence=0.5), 'presence must be 0 with no presence head, got 0.5'),
        (dict(scales=()), r'scales must be numbers above 0, got \(\)'),
    ],
)
def test_ineffective_test_cfg_is_rejected(setting, message):
    with pytest.raises(UserError, match=message):
        Predictor(FIXTURE_MODEL, **setting)


@pytest.mark.usefixtures('mmseg_scope')
def test_label_ignores_the_presence_head(low_presence_model, tmp_path):
    write_dataset(tmp_path / 'boxes', 3, seed=0, size=96, masks=False)
    reviews = []
    for model in (FIXTURE_MODEL, low_presence_model):
        result = run_cli('label', tmp_path / 'boxes', '--model', model, '--out', model.stem)
        assert result.status == 0, result.err
        reviews.append(Path(model.stem, 'review.csv').read_text().splitlines())
    assert len(reviews[0]) == 1 + 3
    assert reviews[0] == reviews[1]


@pytest.mark.usefixtures('mmseg_scope')
@pytest.mark.slow
def test_label_gives_the_same_certainty_with_an_export(low_presence_model, tmp_path):
    spec, weights = read_model_file(low_presence_model)
    spec.model['test_cfg'] = dict(temperature=0.5)
    write_model_file(low_presence_model, spec, weights)
    write_dataset(tmp_path / 'boxes', 3, seed=0, size=96, masks=False)
    assert run_cli('export', low_presence_model, '--out', 'model.onnx').status == 0
    certainties = []
    for model in (FIXTURE_MODEL, Path('model.onnx')):
        assert (
            run_cli('label', tmp_path / 'boxes', '--model', model, '--out', model.stem).status == 0
        )
        document = json.loads(Path(model.stem, 'annotations.json').read_text())
        certainties.append([item['score'] for item in document['annotations']])
    assert certainties[1] == pytest.approx(certainties[0], abs=0.03)


def test_missing_extra_error_has_the_install_command(monkeypatch):
    monkeypatch.setattr('mmseg_iboxcla.utils.optional_dependencies.find_spec', lambda name: None)
    assert 'pip install ".[onnx]"' in run_cli('export', FIXTURE_MODEL, '--out', 'a.onnx').err
