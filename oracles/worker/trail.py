"""The landmarks that a build has passed, by its log or its phases."""

from typing import Any, Dict, List, Optional

CALIBRATED = "Calibration completed in"


class Trail:
    """Calibrating builds an engine of its own first. The landmarks of that build are forgotten once it is done."""

    def __init__(self, landmarks: Dict[str, Any]) -> None:
        """`landmarks` is as `for_the_worker` of oracles/landmarks.py gives it, or empty."""
        self.in_logs: Dict[str, str] = landmarks.get("in_logs", {})
        self.stop_at: List[str] = landmarks.get("stop_at", [])
        self.parsed: str = landmarks.get("parsed", "")
        self.waits_for_calibration: bool = landmarks.get("after_calibration", False)
        self.reached: List[str] = []  # always a new list, since another thread may read it
        self.calibrated = False

    def reach(self, landmark: Optional[str]) -> None:
        if landmark and landmark not in self.reached:
            self.reached = self.reached + [landmark]

    def hear(self, output: str) -> None:
        before, calibrated, since = output.rpartition(CALIBRATED)
        if calibrated:
            self.hear(before)
            self.reached = [landmark for landmark in self.reached if landmark == self.parsed]
            self.calibrated = True
        for text, landmark in self.in_logs.items():
            if text in since:
                self.reach(landmark)

    def is_far_enough(self) -> bool:
        may_stop = self.calibrated or not self.waits_for_calibration
        return may_stop and any(landmark in self.stop_at for landmark in self.reached)

    def notes(self) -> Dict[str, Any]:
        return {"reached": self.reached, "calibrated": self.calibrated}
