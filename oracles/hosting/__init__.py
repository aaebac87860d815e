"""Running jobs in supervised processes, here or elsewhere."""
