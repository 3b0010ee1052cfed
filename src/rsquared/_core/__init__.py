"""The state, its merge law, the formulas of the metrics, and the kernel that adds rows."""
