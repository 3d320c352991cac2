"""Generate inputs of realistic sizes, each on first use."""

import shutil
import time
from functools import cache, partial
from pathlib import Path

import av
import cv2
import numpy as np

from mmseg_iboxcla.annotations.reader import read_annotations
from mmseg_iboxcla.demo.frames import generate_frame
from mmseg_iboxcla.fileio.png import write_png
from tools.benchmarks.harness import run_benchmark

VIDEO_RATE = 30


@cache
def generate_dataset(temp_dir, count, source=None):
    """Generate `images/` and `masks/` at 576x500, or copy an evenly spaced sample of `source`."""
    root = temp_dir / f'data_{count}'
    for kind in ('images', 'masks'):
        (root / kind).mkdir(parents=True)
    records = read_annotations(source).records if source else None
    for index in range(count):
        if records:
            record = records[index * len(records) // count]
            for kind, path in dict(images=record.image, masks=record.mask.path).items():
                shutil.copy(path, root / kind / f'{index}{Path(path).suffix}')
            continue
        image, mask = generate_frame(np.random.default_rng(index))
        cv2.imwrite(root / f'images/{index}.jpg', cv2.resize(image[..., ::-1], (576, 500)))
        write_png(
            root / f'masks/{index}.png', (cv2.resize(mask * 255, (576, 500)) > 127) * np.uint8(255)
        )
    return root


@cache
def generate_probability_maps(data):
    """Generate predictions for the dataset `data` by shifting and blurring its masks."""
    maps = data.with_name(f'{data.name}_maps')
    for path in (data / 'masks').iterdir():
        mask = np.roll(cv2.imread(path, cv2.IMREAD_GRAYSCALE), (6, -9), (0, 1))
        write_png(maps / f'{path.stem}.png', cv2.blur(mask, (21, 21)))
    return maps


@cache
def generate_video(temp_dir, frame_count):
    """Generate a 720p H.264 video that pans across synthetic frames."""
    scenes = [generate_frame(np.random.default_rng(seed), 256)[0] for seed in range(4)]
    strip = cv2.resize(np.hstack(scenes), (4 * 1280, 720))
    path = temp_dir / f'video_{frame_count}.mp4'
    with av.open(path, 'w') as container:
        stream = container.add_stream('libx264', VIDEO_RATE, dict(preset='veryfast'))
        stream.codec_context.width, stream.codec_context.height = 1280, 720
        for index in range(frame_count):
            pixels = np.ascontiguousarray(strip[:, index * 12 % 3840 :][:, :1280])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format='rgb24')))
        container.mux(stream.encode())
    return path


def prepare_realtime_baseline(seconds):
    """Prepare a baseline that takes the video's duration."""
    return partial(time.sleep, seconds)


@cache
def generate_untrained_run(recipe, data):
    from tools.benchmarks.networks import write_model

    run = data.with_name(f'run_{recipe}')
    run_benchmark({recipe: partial(write_model, recipe, data, run)}, repeats=1, warm_ups=0)
    return run
