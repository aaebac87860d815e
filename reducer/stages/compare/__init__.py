"""`--compare`: the model builds, but runs wrongly. The usual stages do the rest, on cases that carry input values."""
