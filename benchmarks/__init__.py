"""One table of jobs, timed against peers by `python -m benchmarks`, over time by asv."""
