"""Number the groups of a column of labels, and keep a state for each."""
