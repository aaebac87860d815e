"""What the judge can say."""

from dataclasses import dataclass
from enum import Enum


class Verdict(Enum):
    CURED = "cured"
    SPLIT = "split"
    NONE = "none"
    WRONG = "WRONG"
    NOT_JUDGED = "not judged"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    why: str = ""


class Objection(Exception):
    """Ends the judging with anything but a pass."""

    def __init__(self, verdict: Verdict, why: str) -> None:
        super().__init__(why)
        self.judgement = Judgement(verdict, why)
