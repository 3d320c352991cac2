"""mmseg's `test.py` ignores `runner_type`, and always calls `Runner.from_cfg`."""

from mmengine.config import Config
from mmengine.runner import Runner


def redirect_stock_runner(runner_class: type[Runner], module_name: str) -> None:
    """Make `Runner.from_cfg` build `runner_class` if `custom_imports` lists `module_name`."""
    build_runner = Runner.from_cfg.__func__

    def from_cfg(cls: type[Runner], cfg: Config) -> Runner:
        imports = (cfg.get('custom_imports') or {}).get('imports', ())
        return build_runner(runner_class if cls is Runner and module_name in imports else cls, cfg)

    Runner.from_cfg = classmethod(from_cfg)
