"""Optional dependencies."""

from importlib.util import find_spec

from mmseg_iboxcla.errors import UserError


def require_extra(extra: str, *modules: str) -> None:
    """Raise an error with the install command of `extra` if any of `modules` is missing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UserError(
            f'This needs {", ".join(missing)}. In a clone of mmseg_iboxcla, run: '
            f'pip install ".[{extra}]"'
        )
