"""Pipeline transforms that load, derive, augment and pack labels."""
