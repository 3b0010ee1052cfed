"""Turn what users pass into sources of blocks, and check it. No array library is imported."""
