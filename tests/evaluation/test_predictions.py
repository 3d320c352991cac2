import csv
import json
import shutil

import numpy as np
import pytest
from scipy import stats

from mmseg_iboxcla.evaluation.reports.tables import format_latex_table, format_markdown_table
from mmseg_iboxcla.fileio.png import write_mask
from tests.helpers import make_rectangle_mask, run_cli, write_file


@pytest.fixture
def directories(tmp_path):
    """Write two datasets with equal file names. Each prediction covers `width` of 20 columns."""
    for name, width in {'A/1': 20, 'A/2': 10, 'B/1': 5}.items():
        dataset, stem = name.split('/')
        write_file(tmp_path / f'truth/{dataset}/images/{stem}.jpg')
        write_file(tmp_path / f'truth/{dataset}/masks/{stem}.png', make_rectangle_mask())
        write_file(tmp_path / f'maps/{name}.png', make_rectangle_mask((10, 8, 10 + width, 28)))
    return tmp_path / 'maps', tmp_path / 'truth'


def run_score(*arguments):
    result = run_cli('score', *arguments, '--json')
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_overall_weights_datasets_by_image_count(directories):
    result = run_score(*directories)
    assert result['Dice'] == pytest.approx((1 + 2 / 3 + 2 / 5) / 3)
    assert result['datasets']['B']['Dice'] == pytest.approx(2 / 5)
    assert result['mDice'] == pytest.approx(result['Dice'], abs=0.003)


def test_missing_prediction_is_not_matched_across_datasets(directories):
    (directories[0] / 'B/1.png').unlink()
    result = run_cli('score', *directories)
    assert result.status == 1
    assert 'B/masks/1.png: it has no prediction' in result.err


def test_every_unreadable_prediction_is_reported(directories):
    for name in ('A/2.png', 'B/1.png'):
        write_file(directories[0] / name, b'broken')
    result = run_cli('score', *directories)
    assert (result.status, result.err.count('cannot be read'), result.out) == (1, 2, '')


def test_zero_one_and_half_size_predictions(tmp_path):
    write_file(tmp_path / 'truth/a.png', make_rectangle_mask())
    write_file(tmp_path / 'maps/a.png', make_rectangle_mask(value=1)[::2, ::2])
    assert run_score(tmp_path / 'maps', tmp_path / 'truth')['Dice'] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize('colors', [(1, 2), ((0, 0, 200), (200, 0, 0))])
def test_multiclass_dice_is_averaged(colors, tmp_path):
    boxes = (0, 0, 10, 10), (20, 0, 30, 10)
    write_file(tmp_path / 'truth/a.png', sum(map(make_rectangle_mask, boxes, colors)))
    predicted = make_rectangle_mask(boxes[0], 1) + make_rectangle_mask((20, 0, 25, 10), 2)
    write_mask(tmp_path / 'maps/a.png', predicted, [(0, 0, 0), (0, 0, 200), (200, 0, 0)])
    assert run_score(tmp_path / 'maps', tmp_path / 'truth')['Dice'] == pytest.approx(
        (1 + 2 / 3) / 2
    )


def test_names_are_escaped_in_every_output(directories, tmp_path):
    name = '=1+<script>_%|'
    for directory in directories:
        (directory / 'B').rename(directory / name)
    files = {kind: tmp_path / f'out.{kind}' for kind in ('csv', 'latex', 'markdown', 'report')}
    run_score(*directories, *(part for kind, path in files.items() for part in (f'--{kind}', path)))
    rows = list(csv.DictReader(files['csv'].read_text().splitlines()))
    assert [row['name'] for row in rows] == [f"'{name}/1", 'A/1', 'A/2']
    latex = files['latex'].read_text()
    assert r'=1+\ensuremath{<}script\ensuremath{>}\_\%\textbar{} &' in latex
    assert r'=1+\<script\>\_%\|' in files['markdown'].read_text()
    page = files['report'].read_text()
    assert '<script' not in page
    assert page.count('src="data:image/jpeg') == page.count('src=') == 6


def test_tables_mark_missing_scores():
    summaries = {'A': dict(images=2, mDice=0.5), 'B': dict(images=1, falseAlarms=1.0)}
    assert format_markdown_table(summaries).replace(' ', '').splitlines()[3] == '|B|1|-|1.000|'
    assert r'A&2&0.500&-\\' in format_latex_table(summaries).replace(' ', '')


def test_latex_table_has_booktabs_rules_and_literal_names():
    summaries = {name: dict(images=1) for name in ('[a]', '*b', '\\hline\nc', '007')}
    assert format_latex_table(summaries).replace(' ', '').splitlines() == [
        r'\begin{tabular}{lr}',
        r'\toprule',
        r'Dataset&Images\\',
        r'\midrule',
        r'{[}a]&1\\',
        r'{*}b&1\\',
        r'\textbackslash{}hlinec&1\\',
        r'007&1\\',
        r'\bottomrule',
        r'\end{tabular}',
    ]


def test_compare_counts_a_duplicated_frame_once(directories, tmp_path):
    prediction_directory, mask_directory = directories
    for directory in (prediction_directory, mask_directory):
        shutil.copytree(directory / 'A', directory / 'copy')
    for path in prediction_directory.rglob('*.png'):
        write_file(
            tmp_path / 'other' / path.relative_to(prediction_directory),
            make_rectangle_mask((10, 8, 15, 28)),
        )
    result = json.loads(
        run_cli('compare', prediction_directory, tmp_path / 'other', mask_directory, '--json').out
    )['Dice']
    differences = np.array([1, 2 / 3, 2 / 5]) - 2 / 5
    t = differences.mean() / (differences.std(ddof=1) / 3**0.5)
    assert result['frames'] == 3
    assert (result['t'], result['p']) == pytest.approx((t, 2 * stats.t.sf(t, 2)))
    assert 0 <= result['low'] < result['difference'] < result['high'] <= 0.6


def test_identical_predictions_have_zero_difference(directories):
    result = json.loads(run_cli('compare', directories[0], *directories, '--json').out)['mDice']
    assert (result['difference'], result['low'], result['high'], result['p']) == (0, 0, 0, 1)
