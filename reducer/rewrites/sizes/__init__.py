"""The shape of every tensor as terms in the sizes of the inputs, and proofs about them for the whole profile.

Nothing that the model declares of an inner tensor is believed, and two inputs never share a size by its name.
"""
