"""Trace Python into LLVM, compile it and cache it. Nothing here knows about metrics."""
