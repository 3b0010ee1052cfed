"""Dask collections: cut their rows alike, and reduce what is read from each chunk."""
