"""Read metrics from states; rank, show and store them."""
