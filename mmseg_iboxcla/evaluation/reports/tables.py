"""Format metric tables as Markdown and LaTeX, with dataset names escaped."""

from collections.abc import Mapping
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

Summaries = Mapping[str, Mapping[str, Any]]

_HEADINGS = dict(
    images='Images',
    mDice='mDice',
    mIoU='mIoU',
    Dice='Dice at 0.5',
    boxDice='Box Dice',
    tagAccuracy='Tag accuracy',
    precision='Precision',
    recall='Recall',
    F1='F1',
    HD='HD (px)',
    Sm='S-measure',
    wFm='Weighted F',
    Em='E-measure',
    MAE='MAE',
    falseAlarms='False alarms',
)
# tabulate's own escaping omits these. After a row's `\\`, LaTeX reads `[` and `*` as arguments.
_LATEX_ESCAPES = LATEX_ESCAPE_RULES | {'|': r'\textbar{}', '[': '{[}', '*': '{*}'}
_MARKDOWN_ESCAPES = {character: f'\\{character}' for character in '\\`*_[]<>|&~$'}


def format_cells(summaries: Summaries, first: str = 'Data set') -> list[list[str]]:
    """Return the header row and a row per dataset. `first` is the heading of the name column."""
    keys = [key for key in _HEADINGS if any(key in summary for summary in summaries.values())]
    digits = dict(images=0, HD=1)
    return [[first, *(_HEADINGS[key] for key in keys)]] + [
        [name, *(f'{summary[k]:.{digits.get(k, 3)}f}' if k in summary else '-' for k in keys)]
        for name, summary in summaries.items()
    ]


def _format_table(rows: list[list[str]], style: str, escapes: dict[str, str]) -> str:
    translation = str.maketrans(escapes | {'\n': ' ', '\r': ' '})
    headings, *body = ([cell.translate(translation) for cell in row] for row in rows)
    alignments = ['left'] + ['right'] * (len(headings) - 1)
    return tabulate(body, headings, style, disable_numparse=True, colalign=alignments) + '\n'


def format_markdown_table(summaries: Summaries, first: str = 'Data set') -> str:
    return _format_table(format_cells(summaries, first), 'pipe', _MARKDOWN_ESCAPES)


def format_latex_table(summaries: Summaries) -> str:
    """Format a `tabular` environment with the rules of `booktabs`."""
    table = _format_table(format_cells(summaries), 'latex_raw', _LATEX_ESCAPES)
    # The `latex_booktabs` style would escape the cells a second time.
    for rule in (r'\toprule', r'\midrule', r'\bottomrule'):
        table = table.replace(r'\hline', rule, 1)
    return table
