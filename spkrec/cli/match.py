"""`spkrec match`: do two recordings hold the same person?"""

from spkrec.cli.enrolment import verdict
from spkrec.recognizer import Recognizer, shipped
from spkrec.scoring import Decision


def match(
    first: str, second: str, experiment: str, false_accept: float | None, as_json: bool, device: str | None
) -> int:
    recognizer = Recognizer(shipped.load(experiment), device)
    if false_accept is not None:
        Decision(false_accept=false_accept)  # refuses an impossible rate
        recognizer.system.decision.false_accept = false_accept
    return verdict(recognizer.match(first, second), as_json)
