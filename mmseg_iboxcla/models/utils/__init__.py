"""Tensor operations common to the segmentor, heads and losses."""
