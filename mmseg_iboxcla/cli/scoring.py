"""`iboxcla score` and `iboxcla compare`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmseg_iboxcla.cli.options import Columns, Format, Json

Predictions = Annotated[Path, Argument(help='A directory of masks or 8-bit probability maps.')]
Masks = Annotated[
    Path, Argument(metavar='DATA', help='A dataset in any format, or a directory of masks.')
]
Images = Annotated[Path | None, Option(help='The image directory, if DATA contains no images.')]


def score(
    predictions: Predictions,
    masks: Masks,
    as_json: Json = False,
    csv: Annotated[Path | None, Option(help="Write each image's scores.")] = None,
    markdown: Annotated[Path | None, Option(help='Write the table as Markdown.')] = None,
    latex: Annotated[Path | None, Option(help='Write the table as LaTeX.')] = None,
    report: Annotated[Path | None, Option(help='Write an HTML report.')] = None,
    images: Images = None,
    format: Format = None,
    columns: Columns = None,
) -> None:
    """Score a directory of predictions, per dataset and overall."""
    from mmseg_iboxcla.apis.score import score_predictions
    from mmseg_iboxcla.evaluation.functional.scores import OVERALL
    from mmseg_iboxcla.evaluation.reports.tables import format_markdown_table

    summaries = score_predictions(
        predictions, masks, images, csv, markdown, latex, report, format, columns
    )
    if as_json:
        print(json.dumps(dict(summaries.pop(OVERALL), datasets=summaries), indent=2))
    else:
        print(format_markdown_table(summaries), end='')


def compare(
    predictions_a: Predictions,
    predictions_b: Predictions,
    masks: Masks,
    images: Images = None,
    format: Format = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Run a paired significance test on two sets of predictions."""
    from mmseg_iboxcla.apis.compare import compare_predictions

    results, image_count = compare_predictions(
        predictions_a, predictions_b, masks, images, format, columns
    )
    if as_json:
        print(json.dumps({k: dataclasses.asdict(r) for k, r in results.items()}, indent=2))
        return
    frame_count, width = next(iter(results.values())).frames, max(map(len, results)) + 1
    print(f'{frame_count} distinct frames with objects, of {image_count} images')
    print(f'{"":{width}}{"A":>7}{"B":>7}{"A - B":>9}  {"95% interval":<20}p (paired t-test)')
    for key, r in results.items():
        interval = f'{r.low:+.4f} to {r.high:+.4f}'
        print(f'{key:{width}}{r.a:7.3f}{r.b:7.3f}{r.difference:+9.4f}  {interval:<20}{r.p:.2g}')
