"""Optimizer construction."""
