"""Score files. The readers, from the extra "files", are imported on first use."""
