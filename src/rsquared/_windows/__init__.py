"""R² of moving and expanding windows."""
