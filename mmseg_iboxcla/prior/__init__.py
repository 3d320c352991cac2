"""Convert boxes to masks: prompt SAM 2.1, and threshold probability maps within boxes."""
