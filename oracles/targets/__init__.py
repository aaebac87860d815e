"""A target turns an observation into a verdict."""
