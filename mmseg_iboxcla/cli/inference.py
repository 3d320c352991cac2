"""`iboxcla predict`, `calibrate`, `label`, `export` and `similarity`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from mmseg_iboxcla.cli.options import Columns, Data, Format, Images
from mmseg_iboxcla.utils.progress import report_problems

Model = Annotated[Path, Argument(help='A .safetensors or .onnx model.')]
Weights = Annotated[Path, Argument(help='A .safetensors model.')]
OutputDirectory = Annotated[Path, Option(help='The directory to write to.')]
OutputFile = Annotated[Path, Option(help='The file to write.')]
Overwrite = Annotated[bool, Option('--overwrite', help='Replace an existing file.')]
Device = Annotated[str | None, Option(help='A PyTorch device.', show_default='cuda, if present')]


def _tune_allocator(model: Path | None, device: str | None) -> None:
    """Disable malloc trimming if PyTorch runs on the CPU. An ONNX model never imports PyTorch."""
    if model is None or model.suffix.lower() != '.onnx':
        from mmseg_iboxcla.utils.device import disable_malloc_trimming, select_device

        if select_device(device).type == 'cpu':
            disable_malloc_trimming()


def _report_reused(reused_count: int) -> None:
    if reused_count:
        print(f'{reused_count} of them were finished by an earlier run, and were left unchanged.')


def predict(
    model: Model,
    source: Annotated[Path, Argument(metavar='INPUT', help='An image, video or directory.')],
    out: OutputDirectory,
    probabilities: Annotated[bool, Option(help='Write 8-bit probability maps.')] = False,
    overlays: Annotated[bool, Option(help='Write overlays.')] = True,
    frame_masks: Annotated[bool, Option(help='Write a mask for each video frame.')] = False,
    presence: Annotated[
        float | None,
        Option(help='The confidence threshold; 0 disables it.', show_default="the model's"),
    ] = None,
    exact: Annotated[bool, Option(help='Compute in float32.')] = False,
    device: Device = None,
) -> None:
    """Segment images and videos."""
    from mmseg_iboxcla.apis.predict import predict_files
    from mmseg_iboxcla.inference.predictor import Predictor

    _tune_allocator(model, device)
    test_cfg = {} if presence is None else dict(presence=presence)
    predictor = Predictor(model, device, exact, **test_cfg)
    summary = predict_files(predictor, source, out, probabilities, overlays, frame_masks)
    report_problems(summary.problems)
    print(f'Finished {summary.finished_count} of {summary.input_count} files, in {out}')
    _report_reused(summary.reused_count)
    print(
        f'{summary.finding_count} findings are in findings.csv. {summary.suppressed_count} more '
        'fell under the confidence threshold, and are in suppressed.csv.'
    )
    raise Exit(int(any(problem.fatal for problem in summary.problems)))


def calibrate(
    model: Weights,
    data: Data,
    out: OutputFile,
    negatives: Annotated[list[Path] | None, Option(help='Images with no object.')] = None,
    format: Format = None,
    images: Images = None,
    columns: Columns = None,
    device: Device = None,
) -> None:
    """Copy a model, with its confidence threshold chosen on other labeled images."""
    from mmseg_iboxcla.apis.calibrate import calibrate_model

    _tune_allocator(model, device)
    print(
        calibrate_model(
            model, data, out, negatives or (), format, images, device, columns
        ).description
    )
    print(f'Wrote {out}')


def label(
    data: Data,
    out: OutputDirectory,
    model: Annotated[Path | None, Option(help='A .safetensors or .onnx model, not SAM.')] = None,
    sam: Annotated[str | None, Option(help='Another SAM 2 model: its name or directory.')] = None,
    format: Format = None,
    images: Images = None,
    columns: Columns = None,
    device: Device = None,
) -> None:
    """Convert boxes to masks, with SAM 2.1 by default, and sort the images for review."""
    from mmseg_iboxcla.apis.label import label_boxes

    _tune_allocator(model, device)
    summary = label_boxes(data, out, model, sam, format, images, device, columns)
    report_problems(summary.problems)
    print(f'Labeled {summary.image_count} images. Start at {out}/review.csv')
    _report_reused(summary.reused_count)
    raise Exit(int(any(problem.fatal for problem in summary.problems)))


def export(model: Weights, out: OutputFile, overwrite: Overwrite = False) -> None:
    """Export a model to ONNX, and check it against PyTorch."""
    from mmseg_iboxcla.apis.export import export_onnx

    difference = export_onnx(model, out, overwrite)
    print(f'Wrote {out}. Its probabilities are within {difference:.1e} of PyTorch.')


def similarity(
    model: Weights,
    image: Annotated[Path, Argument(help='An image file.')],
    out: OutputFile,
    point: Annotated[list[str] | None, Option(help='A query, as X,Y. Repeat it for more.')] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the cosine similarity of an image's features to query points (the paper's Figure 8)."""
    try:
        points = [(int(x), int(y)) for x, y in (text.split(',') for text in point or ())]
    except ValueError as error:
        raise BadParameter(
            f'must be X,Y in integers, got {point}.', param_hint='--point'
        ) from error
    from mmseg_iboxcla.apis.similarity import write_similarity_maps

    write_similarity_maps(model, image, out, points, overwrite)
    print(f'Wrote {out}')
