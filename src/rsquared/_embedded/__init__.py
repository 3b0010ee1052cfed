"""What `rsquared.jit` and `rsquared.capi` compile for their callers."""
