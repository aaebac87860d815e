"""What happens when this model is built? Internal; nothing here imports `reducer`."""
