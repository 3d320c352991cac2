from fractions import Fraction

import av
import numpy as np
import pytest

from mmseg_iboxcla.errors import FileError
from mmseg_iboxcla.fileio.video import VideoReader, VideoWriter

FRAME_COUNT = 30
CODECS = dict(
    mp4='libx264',
    mov='mjpeg',
    avi='mpeg4',
    mkv='libx264',
    webm='libvpx',
    flv='flv',
    ts='libx264',
    m2ts='mpeg2video',
    mpg='mpeg2video',
    wmv='wmv2',
    mxf='mpeg2video',
)


def write_video(path, first_pts=0, audio_seconds=0):
    rng, suffix = np.random.default_rng(0), path.suffix[1:]
    options = dict(movflags='faststart') if suffix in ('mp4', 'mov') else {}
    with av.open(path, 'w', options=options) as container:
        stream = container.add_stream(CODECS[suffix], 25, width=64, height=48)
        stream.codec_context.pix_fmt = 'yuvj420p' if suffix == 'mov' else 'yuv420p'
        audio = container.add_stream('aac', 8000, layout='mono') if audio_seconds else None
        for index in range(FRAME_COUNT):
            noise = rng.integers(256, size=(48, 64, 3), dtype=np.uint8)
            frame = av.VideoFrame.from_ndarray(noise, format='rgb24')
            frame.pts, frame.time_base = first_pts + index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            samples = np.zeros((1, 8000 * audio_seconds), np.float32)
            frame = av.AudioFrame.from_ndarray(samples, format='fltp', layout='mono')
            frame.sample_rate, frame.pts = 8000, 0
            container.mux(audio.encode(frame) + audio.encode())
    return path


def count_frames(path):
    reader = VideoReader(path)
    frame_count = sum(1 for _ in reader)
    if reader.error:
        raise reader.error
    return frame_count


@pytest.mark.parametrize('suffix', CODECS)
def test_truncation_is_reported_in_every_container(suffix, tmp_path):
    path = write_video(tmp_path / f'a.{suffix}')
    assert count_frames(path) == FRAME_COUNT
    content = path.read_bytes()
    for fraction in (0.31, 0.53, 0.87):
        path.write_bytes(content[: int(fraction * len(content))])
        with pytest.raises(FileError, match='truncated'):
            count_frames(path)


@pytest.mark.parametrize('suffix', ['mp4', 'mkv', 'flv', 'ts', 'avi'])
@pytest.mark.parametrize('options', [dict(audio_seconds=3), dict(first_pts=50)], ids=str)
def test_longer_audio_and_late_start_are_not_truncation(suffix, options, tmp_path):
    assert count_frames(write_video(tmp_path / f'a.{suffix}', **options)) == FRAME_COUNT


def test_mp4_trimmed_by_an_edit_list_is_read(tmp_path):
    path = write_video(tmp_path / 'a.mov', first_pts=-10)
    assert count_frames(path) == FRAME_COUNT - 10
    content = bytearray(path.read_bytes())
    offset = content.index(b'elst') + 12
    content[offset : offset + 4] = (200).to_bytes(4)  # The edit's duration, in milliseconds.
    path.write_bytes(content)
    assert count_frames(path) == 5


def test_overlay_is_encoded_and_tagged_as_bt709(tmp_path):
    reader = VideoReader(write_video(tmp_path / 'a.mp4'))
    writer = VideoWriter(tmp_path / 'b.mp4', reader)
    for timing, _ in reader:
        writer.write(timing, np.full((48, 64, 3), (0, 255, 0), np.uint8))
    writer.close()
    with av.open(tmp_path / 'b.mp4') as container:
        frame = next(container.decode(video=0))
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 1)
    assert frame.to_ndarray()[0, 0] == pytest.approx(16 + 219 * 0.7152, abs=2)
