"""Time the commands against their baselines: `python -m tools.benchmarks [ROW ...]`."""

import argparse
import json
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from tools.benchmarks import inputs, scoring
from tools.benchmarks.harness import run_benchmark
from tools.results import describe_hardware

BENCHMARKS = {}


def register_benchmark(repeats=3, warm_ups=0):
    """Register a function that returns named implementations, with the baseline first."""

    def register(function):
        BENCHMARKS[function.__name__.removeprefix('benchmark_')] = function, repeats, warm_ups
        return function

    return register


def get_dataset(args, count):
    return inputs.generate_dataset(args.temp_dir, count, args.data)


@register_benchmark(repeats=5, warm_ups=2)
def benchmark_step(args):
    from tools.benchmarks.networks import prepare_reference_step, prepare_training_step

    prepare = partial(prepare_training_step, 'paper', get_dataset(args, 200), args.batch)
    return {
        'literal equations, float32': partial(
            prepare_reference_step, get_dataset(args, 200), args.batch
        ),
        'exact equations, float32': partial(prepare, 'optim_wrapper.dtype=float32'),
        'exact equations': prepare,
        'background keys on a stride of 4': partial(prepare, 'model.losses.cla.key_stride=4'),
    }


@register_benchmark(repeats=9, warm_ups=2)
def benchmark_loop(args):
    from tools.benchmarks.networks import prepare_training_step

    prepare = partial(prepare_training_step, 'paper', get_dataset(args, 200), args.batch)
    return {'bare step': prepare, 'with loading and hooks': partial(prepare, loading=True)}


@register_benchmark(repeats=5, warm_ups=2)
def benchmark_fast_step(args):
    from tools.benchmarks.networks import prepare_training_step

    prepare = partial(prepare_training_step, 'fast', get_dataset(args, 200), loading=True)
    return {f'batch of {size}': partial(prepare, size) for size in (4, 40)}


@register_benchmark(repeats=1)
def benchmark_predict(args):
    from tools.benchmarks.networks import prepare_inference_model_loop, prepare_predict_files

    data, out = get_dataset(args, 200), args.temp_dir
    run, images = inputs.generate_untrained_run('paper', data), data / 'images'
    return {
        'inference_model loop': partial(prepare_inference_model_loop, run, images, out / 'mmseg'),
        'predict': partial(prepare_predict_files, run / 'model.safetensors', images, out / 'cli'),
    }


@register_benchmark(repeats=1)
def benchmark_video(args):
    from tools.benchmarks.networks import prepare_predict_files

    implementations = {
        'the recording, 300 frames': partial(
            inputs.prepare_realtime_baseline, 300 / inputs.VIDEO_RATE
        )
    }
    files = inputs.generate_video(args.temp_dir, 300), args.temp_dir / 'video'
    for recipe in ('light', 'realtime', 'realtime_cnn'):
        model = inputs.generate_untrained_run(recipe, get_dataset(args, 200)) / 'model.safetensors'
        prepare = partial(prepare_predict_files, model, *files)
        implementations[f'{recipe}, to findings'] = partial(prepare, overlays=False)
        implementations[f'{recipe}, with the overlay video'] = prepare
    return implementations


@register_benchmark(repeats=1)
def benchmark_sweep(args):
    directories = inputs.generate_probability_maps(get_dataset(args, 602)), get_dataset(args, 602)
    return {
        'loop over 256 thresholds': partial(scoring.prepare_threshold_loop, *directories),
        'histograms': partial(scoring.prepare_threshold_sweep, *directories),
    }


@register_benchmark(repeats=1)
def benchmark_score(args):
    directories = inputs.generate_probability_maps(get_dataset(args, 200)), get_dataset(args, 200)
    baseline = dict(pysodmetrics=partial(scoring.prepare_pysodmetrics, *directories))
    return (baseline if find_spec('py_sod_metrics') else {}) | dict(
        score=partial(scoring.prepare_all_scores, *directories)
    )


@register_benchmark()
def benchmark_label_step(args):
    from tools.benchmarks.max_margin import prepare_label_steps

    return {
        f'{name}, 200 images': partial(prepare_label_steps, name)
        for name in ('linprog', 'assignment')
    }


@register_benchmark()
def benchmark_max_margin(args):
    from tools.benchmarks.max_margin import prepare_inference

    modes = 'one_against_all', 'ilt'
    return {
        f'{mode}, 1,000 images, given features': partial(prepare_inference, mode) for mode in modes
    }


@register_benchmark(warm_ups=1)
def benchmark_start_up(args):
    data, command = get_dataset(args, 10), partial(scoring.prepare_command, cwd=args.temp_dir)
    return {
        '--help': partial(command, '--help'),
        'check, 10 files': partial(command, 'check', data),
        'score, 10 files': partial(command, 'score', inputs.generate_probability_maps(data), data),
    }


def register_scaling_benchmark(name, arguments):
    """Register a benchmark that times a command on 60 images and on 600."""

    def build_implementations(args):
        return {
            f'{count} images': partial(
                scoring.prepare_command,
                *arguments(args, get_dataset(args, count)),
                cwd=args.temp_dir,
            )
            for count in (60, 600)
        }

    BENCHMARKS[name] = build_implementations, 1, 0


def build_label_arguments(args, directory):
    model = inputs.generate_untrained_run('light', get_dataset(args, 200)) / 'model.safetensors'
    return 'label', directory, '--model', model, '--out', f'{directory}_labels'


register_scaling_benchmark('check', lambda _, d: ('check', d))
register_scaling_benchmark('convert', lambda _, d: ('convert', d, '--out', 'coco.json'))
register_scaling_benchmark('label', build_label_arguments)
register_scaling_benchmark(
    'compare', lambda _, d: ('compare', inputs.generate_probability_maps(d), d, d)
)
register_scaling_benchmark(
    'report',
    lambda _, d: ('score', inputs.generate_probability_maps(d), d, '--report', 'report.html'),
)


def main():
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('rows', nargs='*', help=f'by default all of: {" ".join(BENCHMARKS)}')
    parser.add_argument('--data', type=Path, help='images and masks to use, not generated ones')
    parser.add_argument('--batch', type=int, default=16 if torch.cuda.is_available() else 4)
    parser.add_argument('--json', type=Path, default=Path('work_dirs/benchmark.json'))
    args = parser.parse_args()
    if unknown := set(args.rows) - BENCHMARKS.keys():
        parser.error(f'ROW must be one of {", ".join(BENCHMARKS)}; got {", ".join(unknown)}')

    results = {}
    print(f'{describe_hardware()}; batch {args.batch}\n')
    print('| Row | Implementation | Median seconds | Speedup over the first | Peak MB |')
    print('|---|---|--:|--:|--:|')
    with tempfile.TemporaryDirectory() as temp_dir:
        args.temp_dir = Path(temp_dir)
        for name in args.rows or BENCHMARKS:
            implementations, repeats, warm_ups = BENCHMARKS[name]
            results[name] = run_benchmark(implementations(args), repeats, warm_ups)
            baseline = next(iter(results[name].values()))['seconds']
            for implementation, result in results[name].items():
                result['ratio'] = baseline / result['seconds']
                cells = '{seconds:.3g} | {ratio:.2f} | {megabytes:.0f}'.format(**result)
                print(f'| {name} | {implementation} | {cells} |', flush=True)
    args.json.parent.mkdir(parents=True, exist_ok=True)
    summary = dict(hardware=describe_hardware(), batch=args.batch, rows=results)
    args.json.write_text(json.dumps(summary, indent=2) + '\n')


if __name__ == '__main__':
    main()
