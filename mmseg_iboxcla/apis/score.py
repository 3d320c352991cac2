"""Score a directory of predictions against ground-truth masks or boxes."""

import io
from pathlib import Path

from mmseg_iboxcla.errors import StrPath
from mmseg_iboxcla.evaluation.functional.scores import Row, summarize_by_dataset
from mmseg_iboxcla.evaluation.ground_truth import GroundTruth
from mmseg_iboxcla.evaluation.predictions import PredictionDirectory
from mmseg_iboxcla.evaluation.reports.html_report import render_report
from mmseg_iboxcla.evaluation.reports.tables import format_latex_table, format_markdown_table
from mmseg_iboxcla.fileio.atomic_write import require_replaceable, write_text
from mmseg_iboxcla.fileio.csv_writer import CsvWriter

# The start of each kind of output, so that no other file is overwritten.
_CSV_SIGNATURE = rb'name,(?:area|boxDice|falseAlarms|tagAccuracy)\b'
_MARKDOWN_SIGNATURE = rb'\| Data set +\| +Images \|'
_LATEX_SIGNATURE = rb'\\begin\{tabular\}\S+\s+\\toprule\s+Data set +& +Images'
_REPORT_SIGNATURE = rb'<!doctype html>.*<title>Scores of '


def score_predictions(
    predictions: StrPath,
    masks: StrPath,
    images: StrPath | None = None,
    csv: StrPath | None = None,
    markdown: StrPath | None = None,
    latex: StrPath | None = None,
    report: StrPath | None = None,
    format: str | None = None,
    columns: str | None = None,
) -> dict[str, Row]:
    """Compute every metric for each dataset and overall, and write the requested files.

    Args:
        predictions: A directory of masks or 8-bit probability maps, or the output of `predict`.
        masks: The ground truth: a dataset in any format, or a directory of masks.
        images: The image directory, if `masks` contains no images.
        csv: The output path of the per-image metrics.
        markdown: The output path of the table as Markdown.
        latex: The output path of the table as LaTeX.
        report: The output path of the HTML report.
        format: The annotation format. By default it is detected.
        columns: The headings of a CSV file's columns, as in `image=patientId,class=Target`.

    Returns:
        The metrics by dataset name, if there are several datasets, and under `'Overall'`.
    """
    signatures = _CSV_SIGNATURE, _MARKDOWN_SIGNATURE, _LATEX_SIGNATURE, _REPORT_SIGNATURE
    for path, signature in zip((csv, markdown, latex, report), signatures, strict=True):
        require_replaceable(path or '', signature)
    directory = PredictionDirectory(predictions, GroundTruth(masks, images, format, columns))
    rows = directory.compute_scores()
    summaries = summarize_by_dataset(rows)
    if csv:
        buffer = io.StringIO()
        CsvWriter(buffer, list(dict.fromkeys(key for row in rows for key in row))).write(rows)
        write_text(csv, buffer.getvalue())
    for path, format_table in ((markdown, format_markdown_table), (latex, format_latex_table)):
        if path:
            write_text(path, format_table(summaries))
    if report:
        write_text(report, render_report(directory, rows, Path(predictions).absolute().name))
    return summaries
