"""Record a run in `results/`, and write `docs/results.md` and `model-index.yml` from the records.

    python tools/results.py record NAME --score LABEL=DATA ... -- iboxcla train ...
    python tools/results.py page

A table is the text between `<!-- results: COLUMNS -->` and `<!-- end -->`. Each of its rows starts
with a link to a record, and each column is `minutes` or `LABEL:METRIC`.
"""

import argparse
import csv
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / 'docs/results.md'
INDEX = ROOT / 'model-index.yml'

_COLLECTIONS = ('IBoxCLA', 'Max-margin')
_TABLE = re.compile(r'(<!-- results: (.*?) -->\n.*?\n.*?\n)(.*?)(<!-- end -->)', re.DOTALL)
_ROW = re.compile(r'\| (\[.*?\]\(\.\./(results/.*?\.json)\))')
_CLI = (sys.executable, '-c', 'from mmseg_iboxcla.cli import main; main()')


def describe_hardware() -> str:
    import torch

    from mmseg_iboxcla.utils.device import get_autocast_dtype

    if torch.cuda.is_available():
        return f'{torch.cuda.get_device_name()}, {get_autocast_dtype("cuda")}'
    name = torch.cpu.get_capabilities()['cpu_name']
    return f'{torch.get_num_threads()} thread(s) of {name}, {get_autocast_dtype("cpu")}'


def score_split(work_dir: Path, split: str) -> dict[str, float]:
    """Score a split of the run's own data with `tools/test.py`."""
    with tempfile.TemporaryDirectory() as directory:
        model = [work_dir / 'config.py', work_dir / 'model.safetensors']
        command = [sys.executable, ROOT / 'tools/test.py', *model, '--work-dir', directory]
        option = f'test_dataloader.dataset.split={split}'
        subprocess.run([*command, '--cfg-options', option], check=True)
        metrics = json.loads(next(Path(directory).glob('*/2*.json')).read_text())
    return {name: value for name, value in metrics.items() if 'time' not in name}


def score_directory(work_dir: Path, label: str, data: str) -> dict[str, float]:
    """Score the masks that `iboxcla predict` writes. Only mDice and mIoU read its probabilities."""
    out, source = work_dir / f'predictions_{label}', data.removeprefix('empty:')
    command = [*_CLI, 'predict', work_dir / 'model.safetensors', source, '--out', out]
    subprocess.run([*command, '--probabilities', '--no-overlays'], check=True)
    if source != data:
        with (out / 'findings.csv').open(encoding='utf-8') as file:
            flagged_files = {row['file'] for row in csv.DictReader(file)}
        return dict(falseAlarms=len(flagged_files) / len(list((out / 'masks').rglob('*.png'))))
    scores = {}
    for kind, metrics in dict(
        masks=('Dice', 'recall', 'precision', 'F1', 'falseAlarms'), probabilities=('mDice', 'mIoU')
    ).items():
        overall = json.loads(subprocess.check_output([*_CLI, 'score', out / kind, data, '--json']))
        for prefix, row in {'': overall, **overall['datasets']}.items():
            scores |= {f'{prefix}/{key}'.lstrip('/'): row[key] for key in metrics if key in row}
    return scores


def score_run(work_dir: Path, specifications: list[str]) -> dict[str, dict]:
    """Score the run on each `LABEL=DATA`."""
    scores = {}
    for label, data in (text.split('=', 1) for text in specifications):
        is_split = data in ('val', 'test')
        metrics = (
            score_split(work_dir, data) if is_split else score_directory(work_dir, label, data)
        )
        scores[label] = dict(data=data, **{name: round(x, 4) for name, x in metrics.items()})
    return scores


def describe_command(command: list[str]) -> dict:
    from mmseg_iboxcla.apis.recipes import RECIPES

    options = dict(pairwise(command))
    recipe = options.get('--recipe', 'fast')
    config = f'configs/{RECIPES[recipe]}' if recipe in RECIPES else recipe
    return dict(command=shlex.join(command), config=config, seed=int(options.get('--seed', 0)))


def record_run(name: str, command: list[str], specifications: list[str]) -> None:
    work_dir = Path('work_dirs', name)
    git = ['git', '-C', ROOT, 'rev-parse', '--short', 'HEAD']
    commit = subprocess.check_output(git, text=True).strip()
    start = time.perf_counter()
    subprocess.run([*command, '--work-dir', work_dir], check=True)
    minutes = round((time.perf_counter() - start) / 60, 1)
    record = dict(describe_command(command), commit=commit, hardware=describe_hardware())
    record.update(minutes=minutes, scores=score_run(work_dir, specifications))
    (ROOT / f'results/{name}.json').write_text(json.dumps(record, indent=2) + '\n')


def _format_cell(record: dict, column: str) -> str:
    if column == 'minutes':
        return f'{record["minutes"]:.1f}'
    label, metric = column.split(':')
    value = record['scores'].get(label, {}).get(metric)
    return '-' if value is None else f'{value:.{1 if value > 1 else 3}f}'


def fill_tables(page: str) -> str:
    """Rewrite the cells of each row that links to a record. Published rows are kept."""

    def fill_table(table: re.Match[str]) -> str:
        rows = table[3].splitlines()
        for index, row in enumerate(rows):
            if link := _ROW.match(row):
                record = json.loads((ROOT / link[2]).read_text())
                cells = [link[1], *(_format_cell(record, column) for column in table[2].split())]
                rows[index] = f'| {" | ".join(cells)} |'
        return table[1] + ''.join(f'{row}\n' for row in rows) + table[4]

    return _TABLE.sub(fill_table, page)


def build_model_index() -> str:
    """Build OpenMMLab's index of the runs with test scores. No weights are published."""
    models = []
    for path in sorted(ROOT.glob('results/*.json')):
        record = json.loads(path.read_text())
        if scores := record['scores'].get('test'):
            collection = 'Max-margin' if 'maxmargin' in record['config'] else 'IBoxCLA'
            names = ('Dice', 'mDice', 'mIoU', 'mAcc', 'aAcc')
            metrics = {name: scores[name] for name in names if name in scores}
            datasets = [key.partition('/')[0] for key in scores if key.endswith('/Dice')]
            result = dict(Task='Semantic Segmentation', Dataset=', '.join(datasets) or 'MSRC-21')
            models.append(
                {
                    'Name': path.stem,
                    'In Collection': collection,
                    'Config': record['config'],
                    'Metadata': {'Command': record['command'], 'Resources': record['hardware']},
                    'Results': [dict(result, Metrics=metrics)],
                }
            )
    collections = [dict(Name=name, README='docs/results.md') for name in _COLLECTIONS]
    return yaml.safe_dump(dict(Collections=collections, Models=models), sort_keys=False, width=200)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    actions = parser.add_subparsers(dest='action', required=True)
    actions.add_parser('page')
    recorder = actions.add_parser('record')
    recorder.add_argument('name')
    recorder.add_argument(
        '--score',
        action='append',
        default=[],
        metavar='LABEL=DATA',
        help='a labelled directory, empty:DIRECTORY for negative samples, val or test',
    )
    recorder.add_argument('command', nargs='+')
    arguments = parser.parse_args()
    if arguments.action == 'record':
        record_run(arguments.name, arguments.command, arguments.score)
    else:
        PAGE.write_text(fill_tables(PAGE.read_text()))
        INDEX.write_text(build_model_index())


if __name__ == '__main__':
    main()
