"""Intervals for R², and tests of the gaps between models."""
