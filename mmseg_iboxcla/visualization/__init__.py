"""Draw masks, boxes and contact sheets."""
