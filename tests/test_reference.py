"""The generated reference pages."""

import re

import pytest

from tests.helpers import REPOSITORY
from tools.reference import (
    PAGE_BUILDERS,
    find_registered_types,
    format_type,
    is_in_package,
    iter_arguments,
)

TYPES = {name: cls for types in find_registered_types().values() for name, cls in types.items()}


@pytest.mark.parametrize('page', PAGE_BUILDERS)
def test_page_is_current(page):
    text = (REPOSITORY / page).read_text(encoding='utf-8')
    assert text == PAGE_BUILDERS[page](), f'{page} is stale. Run `make docs`.'


def test_every_register_module_decorator_is_found():
    source = ''.join(path.read_text() for path in REPOSITORY.glob('mmseg_iboxcla/**/*.py'))
    pattern = r'^@\w+\.register_module\(.*?^(?:class|def) (\w+)'
    assert set(re.findall(pattern, source, re.MULTILINE | re.DOTALL)) == set(TYPES)


def test_every_type_and_argument_has_a_description():
    assert [name for name, cls in TYPES.items() if not cls.__doc__] == []
    undocumented = [
        f'{name}.{argument.parameter.name}'
        for name, cls in TYPES.items()
        for argument in iter_arguments(cls)
        if is_in_package(argument.owner) and not argument.description
    ]
    assert undocumented == [], 'Add these to the `Args:` of their classes.'


@pytest.mark.parametrize(
    ('name', 'included', 'excluded'),
    [
        # A constructor inherited from this package.
        ('MaskToPoints', '| `margin` | `0.25` | The minimum distance', 'From '),
        # The constructor does not accept its base class's argument.
        ('MaskToBox', '| `min_area` | `20` |', '`seed`'),
        # `**kwargs` reach upstream's constructor.
        ('PolypDataset', 'mmengine/dataset/base_dataset.py)', '**kwargs'),
        ('WeakEncoderDecoder', '| `backbone` | required |', '`neck=None`'),
        # The subclass sets upstream's arguments, by position and by keyword.
        ('IBoxCLAHead', '`ignore_index=255`', '`in_channels'),
        ('IBoxCLAHead', '`align_corners=False`', '`in_index'),
        # `**options` do not reach the base class.
        ('TimmBackbone', '| `**options` |', 'init_cfg'),
    ],
)
def test_section_lists_the_accepted_arguments(name, included, excluded):
    section = format_type(name, TYPES[name])
    assert included in section
    assert excluded not in section
