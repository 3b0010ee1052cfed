"""The `rsquared` command."""
