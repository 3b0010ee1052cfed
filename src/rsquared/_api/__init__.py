"""`score`, `r2_score`, `Accumulator`, and the way from their arguments to states."""
