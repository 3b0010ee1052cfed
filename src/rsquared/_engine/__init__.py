"""Cut a job into blocks, choose a kernel for each, and share it among threads."""
