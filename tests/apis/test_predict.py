import csv
import socket
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

from mmseg_iboxcla import Predictor
from mmseg_iboxcla.apis.predict import predict_files
from mmseg_iboxcla.demo.frames import generate_frame
from mmseg_iboxcla.errors import UserError
from mmseg_iboxcla.fileio.images import read_image
from mmseg_iboxcla.inference.prediction import Finding, Prediction
from mmseg_iboxcla.structures.geometry import extract_boxes
from mmseg_iboxcla.utils.concurrency import map_in_threads, prefetch_items
from tests.helpers import FIXTURE_MODEL, make_rectangle_mask, run_cli, write_file

FRAME, TRUTH = generate_frame(np.random.default_rng(5))


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_directory_tree_is_predicted_offline_despite_unreadable_files(tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, 'connect', lambda *_: pytest.fail('a network call'))
    for name in ('=a.png', 'sub/b.jpg', 'sub/b.png'):
        write_file(tmp_path / 'in' / name, FRAME[:101, :123])
    write_file(tmp_path / 'in/bad.jpg', b'')
    write_file(tmp_path / 'in/bad.mp4', b'not a video')
    out = tmp_path / 'in/out'
    for _ in range(2):  # The second run must not read the first one's outputs as inputs.
        result = run_cli('predict', FIXTURE_MODEL, tmp_path / 'in', '--out', out, '--probabilities')
        assert (result.status, result.err.count('cannot be read')) == (1, 2)
        assert 'Finished 3 of 5' in result.out
    for kind in ('masks', 'overlays', 'probabilities'):
        actual = sorted(str(path.relative_to(out / kind)) for path in (out / kind).rglob('*.*'))
        assert actual == ['=a.png', 'sub/b.jpg.png', 'sub/b.png.png']
    mask = np.array(Image.open(out / 'masks/=a.png'))
    assert (mask.shape, set(np.unique(mask))) == ((101, 123), {0, 255})
    assert np.array_equal(np.array(Image.open(out / 'probabilities/=a.png')) >= 128, mask > 0)
    rows = [row for row in read_rows(out / 'findings.csv') if row['file'] == "'=a.png"]
    boxes = [[int(row[key]) for key in ('x1', 'y1', 'x2', 'y2')] for row in rows]
    assert boxes == extract_boxes(mask // 255)[0].tolist()


@pytest.mark.parametrize('source', ['images', 'masks', 'masks/a.png'])
def test_ground_truth_and_inputs_are_never_overwritten(source, tmp_path):
    write_file(tmp_path / 'images/a.png')
    before = write_file(tmp_path / 'masks/a.png', make_rectangle_mask()).read_bytes()
    result = run_cli('predict', FIXTURE_MODEL, tmp_path / source, '--out', tmp_path)
    assert result.status == 1
    assert 'Choose another --out' in result.err
    assert (tmp_path / 'masks/a.png').read_bytes() == before


def test_predictor_accepts_files_arrays_and_pillow_images(tmp_path):
    predictor, exact = Predictor(FIXTURE_MODEL), Predictor(FIXTURE_MODEL, exact=True)
    expected = predictor(FRAME).mask
    assert np.array_equal(predictor(write_file(tmp_path / 'a.png', FRAME)).mask, expected)
    assert np.array_equal(predictor(Image.fromarray(FRAME)).mask, expected)
    assert np.mean(exact(FRAME).mask != expected) < 0.005
    with pytest.raises(UserError, match='uint8'):
        predictor(FRAME / 255)


def test_findings_match_hand_computed_values():
    logits = np.stack(
        [np.ones((48, 64)), make_rectangle_mask(value=3), make_rectangle_mask((40, 0, 50, 5), 2)]
    )
    prediction = Prediction(logits.astype(np.float32), (48, 64), ['background', 'a', 'b'])
    e = np.e
    assert prediction.findings == [
        Finding('a', 10, 8, 30, 28, 400, pytest.approx(e**3 / (e + e**3 + 1))),
        Finding('b', 40, 0, 50, 5, 50, pytest.approx(e**2 / (e + 1 + e**2))),
    ]


def write_video(path, frames, milliseconds, rotation=0):
    with av.open(path, 'w') as container:
        stream = container.add_stream('libx264', 25, dict(crf='8'))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = 'yuv444p'
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, time in zip(frames, milliseconds, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format='rgb24')
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize('rotation', [0, 90, -90, 180])
def test_video_keeps_odd_size_rotation_and_variable_frame_rate(rotation, tmp_path):
    upright, times = FRAME[:115, :127], [0, 40, 50, 250, 290, 1000, 1040]
    # A display rotation is counter-clockwise, so the stored frames are rotated clockwise.
    video = write_video(
        tmp_path / 'a.mp4', [np.rot90(upright, -rotation // 90)] * 7, times, rotation
    )
    result = run_cli('predict', FIXTURE_MODEL, video, '--out', tmp_path / 'out', '--frame-masks')
    assert result.status == 0, result.err
    with av.open(tmp_path / 'out/overlays/a.mp4') as container:
        frames = list(container.decode(video=0))
    assert [round(1000 * frame.time) for frame in frames] == times
    assert np.median(np.abs(frames[3].to_ndarray(format='rgb24').astype(int) - upright)) < 5
    rows = read_rows(tmp_path / 'out/findings.csv')
    assert {(int(row['frame']), 1000 * float(row['time'])) for row in rows} == set(enumerate(times))
    assert read_image(tmp_path / 'out/masks/a/000006.png').shape == upright.shape


def test_stream_buffers_a_bounded_number_of_frames():
    produced_count = 0

    def generate_frames():
        nonlocal produced_count
        for produced_count in range(1, 101):
            yield produced_count, FRAME

    results = Predictor(FIXTURE_MODEL).stream(prefetch_items(generate_frames()))
    buffered_counts = [
        produced_count - key for key in map_in_threads(lambda result: result[0], results, workers=1)
    ]
    assert len(buffered_counts) == 100
    assert max(buffered_counts) < 40


def test_probability_maps_follow_their_input(tmp_path):
    image, out = write_file(tmp_path / 'a.png', FRAME), tmp_path / 'out'
    for options in ((), ('--probabilities',), ()):
        assert run_cli('predict', FIXTURE_MODEL, image, '--out', out, *options).status == 0
    assert (out / 'probabilities/a.png').exists()
    write_file(image, FRAME[::-1])
    assert run_cli('predict', FIXTURE_MODEL, image, '--out', out).status == 0
    assert not (out / 'probabilities/a.png').exists()


def test_every_file_is_predicted_or_named(tmp_path):
    source = write_file(tmp_path / 'in/images/a.jfif', FRAME).parent.parent
    write_file(source / 'masks/a.png', TRUTH * 255)
    write_file(source / 'scan.dcm', b'DICM')
    write_video(source / 'b.ts', [FRAME] * 2, [0, 40])
    result = run_cli('predict', FIXTURE_MODEL, source, '--out', 'out')
    assert (result.status, 'Finished 2 of 2' in result.out) == (0, True)
    assert 'masks/a.png' in result.err
    assert 'scan.dcm' in result.err


def test_truncated_video_keeps_its_findings_and_is_reported_by_every_run(tmp_path):
    frames = [generate_frame(np.random.default_rng(seed))[0] for seed in range(8)]
    video = write_video(tmp_path / 'a.mkv', frames, range(0, 8000, 1000))
    write_file(video, video.read_bytes()[: video.stat().st_size * 3 // 4])
    tables = []
    for _ in range(2):
        result = run_cli('predict', FIXTURE_MODEL, video, '--out', tmp_path / 'out')
        assert (result.status, 'truncated' in result.err) == (1, True)
        tables.append(read_rows(tmp_path / 'out/findings.csv'))
    assert tables[0] == tables[1] != []


@pytest.mark.parametrize('has_background', [True, False])
def test_many_classes_match_softmax_in_bounded_memory(has_background, monkeypatch):
    monkeypatch.setattr('mmseg_iboxcla.inference.prediction._MAX_CACHED_VALUES', 0)
    logits = 3 * torch.randn(100, 4, 4, generator=torch.Generator().manual_seed(0))
    shape, window = (256, 256), np.s_[10:90, 50:200]
    prediction = Prediction(logits.numpy(), shape, list(map(str, range(100))), has_background)
    tracemalloc.start()
    findings, probability = prediction.findings, prediction.compute_object_probability()
    [crop] = prediction.crop_probabilities([window], [7])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * probability.nbytes
    resized = torch.nn.functional.interpolate(logits[None], shape, mode='bilinear')[0]
    expected = resized.softmax(0).numpy()
    assert findings
    assert np.mean(prediction.mask != expected.argmax(0)) < 1e-3
    np.testing.assert_allclose(probability, expected[int(has_background) :].max(0), atol=1e-4)
    np.testing.assert_allclose(crop, expected[7][window], atol=1e-4)


def test_stream_matches_single_images_and_restores_the_thread_count():
    def get_thread_counts():
        return torch.get_num_threads(), *map_in_threads(lambda _: torch.get_num_threads(), [0])

    predictor, before = Predictor(FIXTURE_MODEL, exact=True), get_thread_counts()
    frames = [generate_frame(np.random.default_rng(seed))[0] for seed in range(7)]
    results = list(predictor.stream(enumerate(frames), batch_size=2))
    assert [key for key, _, _ in results] == list(range(7))
    for _, frame, prediction in results:
        np.testing.assert_allclose(prediction.logits, predictor(frame).logits, atol=1e-4)
    assert get_thread_counts() == before


def test_only_the_command_line_tunes_the_allocator(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        'mmseg_iboxcla.utils.device.disable_malloc_trimming', lambda: calls.append(1)
    )
    image = write_file(tmp_path / 'a.png', FRAME)
    assert predict_files(Predictor(FIXTURE_MODEL, 'cpu'), str(image), 'api').finding_count
    assert not calls
    assert run_cli('predict', FIXTURE_MODEL, image, '--out', 'cli', '--device', 'cpu').status == 0
    assert calls == [1]
