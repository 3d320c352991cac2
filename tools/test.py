"""mmseg's own `test.py`, with its flags, after the plugin has mended its imports."""

from mmseg_iboxcla.apis.mmseg_tools import run_mmseg_tool

if __name__ == '__main__':
    run_mmseg_tool('test.py')
