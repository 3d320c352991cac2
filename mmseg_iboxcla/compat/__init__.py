"""Workarounds for faults in the OpenMMLab releases. `plugin` applies the patches."""
