"""Device selection, concurrency, progress bars and optional dependencies."""
