"""Score CUDA arrays where they lie."""
