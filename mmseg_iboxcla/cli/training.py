"""`iboxcla train` and `iboxcla demo`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from mmseg_iboxcla.cli.options import Columns, Format, Images
from mmseg_iboxcla.errors import UserError

LabelType = Literal['boxes', 'masks', 'scribbles', 'points', 'tags']


def train(
    context: Context,
    data: Annotated[list[Path], Argument(help='Directories or annotation files.')],
    work_dir: Annotated[
        Path | None, Option(help='The output directory.', show_default='work_dirs/RECIPE')
    ] = None,
    recipe: Annotated[
        str | None,
        Option(
            help='fast, best, realtime, realtime_cnn, light, paper, maxmargin, or a config.',
            show_default="fast, or with --resume the run's config.py",
        ),
    ] = None,
    labels: Annotated[
        LabelType | None,
        Option(help='The only label type to use. By default, the strongest available.'),
    ] = None,
    mask_share: Annotated[
        float | None, Option(min=0, max=1, help='The fraction of images that keep their masks.')
    ] = None,
    negatives: Annotated[list[Path] | None, Option(help='Images that contain no object.')] = None,
    unlabelled: Annotated[list[Path] | None, Option(help='Images with no labels.')] = None,
    ratio: Annotated[
        list[float] | None,
        Option(help="Each source's weight in a batch: data, negatives, unlabelled."),
    ] = None,
    val: Annotated[Path | None, Option(help='Validation data. By default, a hold-out.')] = None,
    test: Annotated[Path | None, Option(help='Test data, for tools/test.py.')] = None,
    format: Format = None,
    images: Images = None,
    columns: Columns = None,
    epochs: Annotated[int | None, Option(min=1, help="By default, the recipe's.")] = None,
    seed: Annotated[
        int | None, Option(min=0, help='The random seed.', show_default="the recipe's, or 0")
    ] = None,
    resume: Annotated[bool, Option('--resume', help='Continue the run in --work-dir.')] = False,
    cfg_options: Annotated[
        list[str] | None, Option(help='KEY=VALUE, set in the config. Repeat it for more.')
    ] = None,
) -> None:
    """Train a segmentation model on your own data."""
    from mmseg_iboxcla.apis.train import train_model

    for path in data:
        if cfg_options and '=' in str(path) and not path.exists():
            raise UserError(f'Each setting needs its own flag: --cfg-options {path}')
    runner = train_model(**context.params)
    print(f'The model is in {Path(runner.work_dir, "model.safetensors")}')


def demo(
    out: Annotated[
        Path | None,
        Option(help='The output directory.', show_default='a new directory in work_dirs'),
    ] = None,
) -> None:
    """Train from boxes on generated frames, test, and draw the result."""
    from mmseg_iboxcla.apis.demo import run_demo
    from mmseg_iboxcla.evaluation.reports.tables import format_markdown_table

    print('These frames are synthetic: generated here, from no patient. Training sees only boxes.')
    image_path, scores = run_demo(out)
    print(format_markdown_table(scores, first='On the test masks'))
    print(f'See {image_path} for frame, box, prediction and truth.')
