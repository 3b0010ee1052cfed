"""Tables of any engine: columns by name, keys, long form and a joined truth."""
