"""The one way in which a rule refuses a node. The user is told the reason."""


class Declined(Exception):
    """The rule does not fit this node, or cannot keep its guarantee there."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Declined(otherwise)
