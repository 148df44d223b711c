"""What goes into /diagnostics."""

import statistics
import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping

from diagnostic_msgs.msg import DiagnosticStatus

from tta_ros.ros.messages import status_message
from tta_ros.segmenter import Result, Segmenter

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
LEVELS = {"ok": OK, "degraded": WARN, "unusable": ERROR}
LINGER = 5.0  # seconds for which a passing fault stays on show
WINDOW = 3.0  # seconds that rate and latency are taken over
Problem = tuple[bytes, str]


class Health:
    """Counts, timings and recent faults. One thread may record while another reports."""

    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys(("received", "served", "dropped", "bad_frames", "missed_deadlines"), 0))
        self.last_arrival = time.monotonic()
        self._served: deque[tuple[float, float, float]] = deque(maxlen=1000)
        self._faults: dict[str, tuple[float, Problem]] = {}

    def arrived(self) -> None:
        self.counts["received"] += 1
        self.last_arrival = time.monotonic()

    def served(self, latency: float, frame_age: float) -> None:
        self.counts["served"] += 1
        self._served.append((time.monotonic(), latency, frame_age))

    def fault(self, kind: str, level: bytes, text: str) -> None:
        self.counts[kind] += 1
        self._faults[kind] = time.monotonic(), (level, text)

    def problems(self) -> list[Problem]:
        return [problem for when, problem in list(self._faults.values()) if time.monotonic() - when < LINGER]

    def figures(self) -> dict[str, object]:
        recent = [entry for entry in self._served.copy() if time.monotonic() - entry[0] < WINDOW]
        times, latencies, ages = zip(*recent, strict=True) if recent else ((0.0,),) * 3
        return {
            "rate_hz": (len(times) - 1) / max(times[-1] - times[0], 1e-9),
            "latency_ms": 1000 * statistics.median(latencies),
            "frame_age_ms": 1000 * statistics.median(ages),
            **dict(self.counts),
        }


class AdaptationHealth:
    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter
        self._recent = Health()
        self._postponed = 0

    def status(self, name: str, problems: list[Problem]) -> DiagnosticStatus:
        segmenter, guard, postponed = self._segmenter, self._segmenter.guard, self._segmenter.pacer.postponed
        while self._recent.counts["rollbacks"] < guard.rollbacks:
            self._recent.fault("rollbacks", WARN, f"rolled back: {guard.last_rollback}")
        if segmenter.learner_fault:
            state, problems = "failed", [*problems, (ERROR, f"learning stopped: {segmenter.learner_fault}")]
        elif not (segmenter.adapt and segmenter.adapter.learns):
            state = "off"
        else:
            state = "paced" if postponed > self._postponed else "on"
        self._postponed = postponed
        values = {
            "adaptation": state,
            "method": segmenter.settings.method,
            "domains": len(segmenter.domains),
            "steps": segmenter.steps,
            "postponed": postponed,
            "rollbacks": guard.rollbacks,
            "teacher": (teacher := segmenter.adapter.teacher_status),
            "backend": segmenter.backends["network"],
            **{f"{stage}_backend": name for stage, name in segmenter.backends.items() if stage != "network"},
        }
        if teacher.startswith("none") and segmenter.settings.teacher != "auto":
            problems = [*problems, (WARN, f"the teacher is {teacher}")]
        fine = "learning less, to hold the target rate" if state == "paced" else f"adaptation is {state}"
        return summarise(name, [*problems, *self._recent.problems()], fine, values)


def quality_figures(result: Result) -> dict[str, object]:
    return {"status": result.status, "reason": result.reason, "expected_error": result.expected_error}


def summarise(name: str, problems: Iterable[Problem], fine: str, values: Mapping[str, object]) -> DiagnosticStatus:
    worst_first = sorted(problems, reverse=True) or [(OK, fine)]
    return status_message(name, worst_first[0][0], "; ".join(text for _, text in worst_first), values)
