"""Targets of any number of dimensions, reduced over some of them."""
