"""What the user sees and shares: the terminal, the bundle, the notebook."""
