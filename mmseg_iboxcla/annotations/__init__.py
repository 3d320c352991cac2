"""Parse annotation files into one record per image, without importing torch or mmseg."""
