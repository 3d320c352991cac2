"""Score tables and the HTML report."""
