"""Linear models, scored and fitted from the cross-moments of one pass."""
