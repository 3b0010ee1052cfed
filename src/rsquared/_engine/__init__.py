"""Cut a job into tiles, and run the kernels over them on a pool of threads."""
