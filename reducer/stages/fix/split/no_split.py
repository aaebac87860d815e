"""How a search for a split ends without one."""


class NoSplit(Exception):
    """Why there is none. It completes "No split: ..."."""
