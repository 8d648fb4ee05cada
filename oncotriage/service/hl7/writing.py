"""Acknowledgements, and the ORU^R01 that carries an answer."""

import os
from datetime import datetime

import hl7

from oncotriage.service.desk import Answer
from oncotriage.service.hl7.fields import NULL, Rejection, copied, escape, joined, segment_of, text
from oncotriage.service.hl7.linking import Linked

_ERRORS = {  # HL7's table 0357
    100: "Segment sequence error",
    101: "Required field missing",
    102: "Data type error",
    103: "Table value not found",
    200: "Unsupported message type",
    203: "Unsupported version id",
    207: "Application internal error",
}


def _now() -> str:
    return datetime.now().astimezone().strftime("%Y%m%d%H%M%S%z")


def _header(theirs: hl7.Segment | None, kind: str, control: str) -> str:
    fields = {2: "^~\\&", 3: copied(theirs, 5) or "ONCOTRIAGE", 4: copied(theirs, 6), 5: copied(theirs, 3)}
    fields |= {6: copied(theirs, 4), 7: _now(), 9: kind, 10: control, 11: copied(theirs, 11) or "P"}
    return segment_of("MSH", fields | {12: copied(theirs, 12) or "2.5.1", 18: copied(theirs, 18)})


def acknowledgements(theirs: hl7.Segment | None, rejection: Rejection | None = None) -> list[str]:
    """One in HL7's original mode. In its enhanced mode, those that MSH-15 and MSH-16 ask for."""
    letter = "A" if not rejection else "R" if rejection.code >= 200 or theirs is None else "E"
    commit, application = text(theirs, 15).upper(), text(theirs, 16).upper()
    wanted = ("AL", "ER" if rejection else "SU")
    codes = ["C"] * (commit in wanted)
    if not (commit or application) or (application in wanted and not (rejection and codes)):
        codes.append("A")
    return [_acknowledgement(theirs, code + letter, rejection) for code in codes]


def _acknowledgement(theirs: hl7.Segment | None, code: str, rejection: Rejection | None) -> str:
    header = _header(theirs, f"ACK^{escape(text(theirs, 9, 2))}^ACK", os.urandom(10).hex())
    why = escape(str(rejection or ""))
    segments = [header, segment_of("MSA", {1: code, 2: copied(theirs, 10), 3: why})]
    if rejection:
        error = f"{rejection.code}^{_ERRORS[rejection.code]}^HL70357"
        segments.append(segment_of("ERR", {2: rejection.place, 3: error, 4: "E", 8: why}))
    return joined(segments)


def result(theirs: hl7.Segment, pid: hl7.Segment, linked: Linked, answer: Answer, again: bool) -> str:
    """Every answer has the same observations, so that a later one replaces all of an earlier."""
    status = "P" if linked.preliminary else "C" if again else "F"
    placer, filler, group = linked.order.text.split("|")
    placer = placer if placer or filler else escape(linked.order.referral)
    day = f"{linked.row.day:%Y%m%d}"
    order = {1: "1", 2: placer, 3: filler, 4: "ONCOTRIAGE^Cancer risk^L", 7: day, 22: _now(), 25: status}
    segments = [
        _header(theirs, "ORU^R01^ORU_R01", answer["answer"]),
        segment_of("PID", {1: "1"} | {number: copied(pid, number) for number in (2, 3, 4, 5, 7, 8, 18)}),
        segment_of("ORC", {1: "RE", 2: placer, 3: filler, 4: group}),
        segment_of("OBR", order),
        *(
            segment_of("NTE", {1: str(n), 2: "L", 3: escape(note)})
            for n, note in enumerate(_notes(answer), 1)
        ),
    ]
    for number, (code, name, kind, value, unit) in enumerate(_observations(answer), start=1):
        gone = NULL if again else ""
        own = "X" if value is None and kind == "NM" and not again else status
        fields = {1: str(number), 2: kind, 3: f"{code}^{name}^L", 5: gone if value is None else escape(value)}
        segments.append(segment_of("OBX", fields | {6: unit, 11: own}))
    return joined(segments)


def _observations(answer: Answer) -> list[tuple[str, str, str, str | None, str]]:
    if "score" in answer:
        first = ("SCORE", "Score", "NM", None if answer["score"] is None else f"{answer['score']:.4f}", "")
    else:
        first = ("RISK", "Risk", "NM", None if answer["risk"] is None else f"{100 * answer['risk']:.4f}", "%")
    texts = {
        "band": "Band",
        "reason": "Reason",
        "model": "Model",
        "risk_group": "Risk group",
        "risk_of": "Risk of",
        "score_for": "Score for",
    }
    return [
        first,
        *((key.upper(), name, "ST", answer[key], "") for key, name in texts.items() if key in answer),
    ]


def _notes(answer: Answer) -> list[str]:
    raised = [part["input"] for part in answer["contributions"] if part["effect"] > 0]
    lowered = [part["input"] for part in answer["contributions"] if part["effect"] < 0]
    lists = {
        "Raised by": raised,
        "Lowered by": lowered,
        "Read": [f"{name} ({note})" for name, note in answer["notes"].items()],
        "Not used": answer["ignored"],
    }
    return [f"{label}: {', '.join(names)}" for label, names in lists.items() if names]
