"""Whether two models compute the same, as far as running them can show."""
