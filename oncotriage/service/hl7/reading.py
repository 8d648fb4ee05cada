"""An ORU^R01 as observations, by patient."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import hl7

from oncotriage.schemas.labels import categorical, patient_keys
from oncotriage.schemas.service_settings import Hl7Settings
from oncotriage.service.hl7 import fields
from oncotriage.service.hl7.fields import Rejection, components, copied, moment, text
from oncotriage.service.requests import LONGEST_TEXT
from oncotriage.storage.lab_messages import Observation

ORDER, BORN, SEX = "(order)", "(born)", "(sex)"  # the codes of what no OBX says
PRELIMINARY, FINAL, CORRECTED, WITHDRAWN = ({*letters} for letters in ("PRSI", "FUOBVN", "CA", "XDW"))
_CANCELLING = {"CA", "OC", "CR"}  # in ORC-1
_CHARACTER_SETS = {"UNICODE UTF-8": "utf-8", "UTF-8": "utf-8", "8859/1": "cp1252", "8859/15": "iso8859-15"}
_HEADER = re.compile(rb"MSH([^\w\s])[^\w\s]{4,5}\1[^\r\n]*")
Scope = dict[str, hl7.Segment]  # the segments that stand over an observation, by name


@dataclass
class Patient:
    pid: hl7.Segment
    observations: list[Observation] = field(default_factory=list)


def header_of(block: bytes) -> hl7.Segment | None:
    """The MSH, which must be readable before the message's character set is known."""
    found = _HEADER.match(block.removeprefix(b"\xef\xbb\xbf").lstrip())
    if not found or len({*found[0][3:8]}) < 5:
        return None
    return hl7.parse(found[0].decode("latin-1"))[0]


def encoding_of(header: hl7.Segment | None, settings: Hl7Settings) -> str:
    return _CHARACTER_SETS.get(text(header, 18).upper(), settings.encoding)


def parse(block: bytes, settings: Hl7Settings) -> hl7.Message:
    header = header_of(block)
    if header is None:
        raise Rejection(100, "The message does not start with an MSH segment.", "MSH")
    if components(header, 9)[:2] != ["ORU", "R01"]:
        raise Rejection(200, "Only ORU R01 is accepted.", "MSH^1^9")
    if not text(header, 12).startswith("2."):
        raise Rejection(203, "Only HL7 version 2 is accepted.", "MSH^1^12")
    if not text(header, 10):
        raise Rejection(101, "The message has no control id.", "MSH^1^10")
    encoding = encoding_of(header, settings)
    try:
        content = block.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError:
        hint = "State its character set in MSH-18, or set service.hl7.encoding."
        raise Rejection(102, f"The message is not in {encoding}. {hint}", "MSH^1^18") from None
    lines = [line.strip() for line in content.split("\r" if "\r" in content.strip() else "\n")]
    if sum(line.startswith(("MSH", "BHS", "FHS")) for line in lines) > 1:
        raise Rejection(100, "A frame may hold only one message.", "MSH^2")
    return hl7.parse("\r".join(filter(None, lines)))


def is_production(header: hl7.Segment) -> bool:
    return text(header, 11).upper() not in ("T", "D")


def read_patients(message: hl7.Message, settings: Hl7Settings) -> dict[str, Patient]:
    """Each under a key that keeps apart the numbers of different authorities, and tests from real patients."""
    digest, patients = hashlib.sha256(str(message).encode()).hexdigest()[:32], dict[str, Patient]()
    numbers = {id(own): n for n, own in enumerate((s for s in message if _name(s) == "OBX"), start=1)}
    for scope, results in _orders(message):
        identifier = _at(scope, settings.patient)
        if not identifier:
            raise Rejection(101, f"{settings.patient} must identify the patient.", _place(settings.patient))
        (number,) = patient_keys(categorical([identifier])).tolist()
        if not isinstance(number, str):
            raise Rejection(
                102, f"{settings.patient} is blank, or a rounded number.", _place(settings.patient)
            )
        authority = "" if "." in settings.patient else _at(scope, f"{settings.patient}.4")
        key = f"{'' if is_production(scope['MSH']) else 'test:'}{authority.upper()}^{number}"
        said = patients.setdefault(key, Patient(scope["PID"])).observations
        said += _observations(digest, scope, [(numbers[id(own)], own) for own in results], settings)
    if not patients:
        raise Rejection(100, "The message has no OBR segment.", "OBR")
    return patients


def _name(segment: hl7.Segment) -> str:
    return str(segment[0])


def _orders(message: hl7.Message) -> list[tuple[Scope, list[hl7.Segment]]]:
    """Each OBR, with the segments over it and its OBX. An OBX before a patient's OBRs joins the first."""
    orders: list[tuple[Scope, list[hl7.Segment]]] = []
    scope: Scope = {"MSH": message[0]}
    current: Scope = {}
    results: list[hl7.Segment] = []
    for segment in message[1:]:
        name = _name(segment)
        if name == "PID":
            if results and not current:
                raise Rejection(100, "A patient's OBX segments have no OBR.", "OBR")
            scope, current, results = {"MSH": message[0], "PID": segment}, {}, []
        elif name == "OBR":
            if "PID" not in scope:
                raise Rejection(100, "A PID segment must come before the results.", "PID")
            current, results = scope | {"OBR": segment}, [] if current else results
            orders.append((current, results))
            scope = {own: kept for own, kept in scope.items() if own != "ORC"}
        elif name == "OBX":
            results.append(segment)
        elif name == "SPM":
            (current or scope).setdefault(name, segment)
        else:
            scope[name] = segment
    if results and not current:
        raise Rejection(100, "A patient's OBX segments have no OBR.", "OBR")
    return orders


def _at(scope: Scope, place: str) -> str:
    """The text at a place such as `PV1-10` or `OBR-4.2`."""
    name, numbers = place.split("-")
    return text(scope.get(name), *map(int, numbers.split(".")))


def _place(place: str) -> str:
    return place.replace("-", "^1^").partition(".")[0]


def _time(written: str, place: str) -> str:
    found = moment(written)
    if written and not found:
        raise Rejection(102, "A date must be YYYYMMDD, with perhaps HHMMSS.", place)
    return found.isoformat() if found else ""


def _observations(
    digest: str, scope: Scope, results: list[tuple[int, hl7.Segment]], settings: Hl7Settings
) -> Iterator[Observation]:
    obr, orc = scope["OBR"], scope.get("ORC")
    referral = next(filter(None, (_at(scope, place) for place in settings.referral)), "")
    if not referral:
        places = ", ".join(settings.referral)
        raise Rejection(101, f"One of {places} must identify the referral.", _place(settings.referral[0]))
    sampled = _time(text(obr, 7), "OBR^1^7") or _time(text(scope.get("SPM"), 17), "SPM^1^17")
    known = moment(text(obr, 22)) or moment(text(scope["MSH"], 7)) or datetime.now()
    status = "X" if text(orc, 1).upper() in _CANCELLING else text(obr, 25).upper()
    panel = f"{text(obr, 3) or text(orc, 3)}^{text(obr, 4)}"
    numbers = "|".join([copied(obr, 2) or copied(orc, 2), copied(obr, 3) or copied(orc, 3), copied(orc, 4)])
    order = Observation(digest, referral, panel, ORDER, "", numbers, "", status, sampled, known.isoformat())
    yield order
    stated = order._replace(status="F", sampled="")
    for code, place in {BORN: "PID-7", SEX: "PID-8"}.items():
        yield stated._replace(referral="", code=code, text=_at(scope, place)[:LONGEST_TEXT])
    for name, place in settings.fields.items():
        yield stated._replace(code=name, text=_at(scope, place)[:LONGEST_TEXT])
    for number, obx in results:
        own = text(obx, 11).upper() or (status if status in PRELIMINARY | CORRECTED else "F")
        if own not in PRELIMINARY | FINAL | CORRECTED | WITHDRAWN:
            raise Rejection(103, "The result's status is not one of HL7's.", f"OBX^{number}^11")
        yield order._replace(
            code=text(obx, 3),
            other_code=text(obx, 3, 4),
            text=_value(obx)[:LONGEST_TEXT],
            unit=_unit(obx)[:LONGEST_TEXT],
            status="X" if status == "X" else own,
            sampled=_time(text(obx, 14), f"OBX^{number}^14") or sampled,
        )


def _value(obx: hl7.Segment) -> str:
    """As an extract would have it. Anything with more parts than its type allows stays unreadable."""
    kind, parts = text(obx, 2).upper(), components(obx, 5)
    first, *repeats = fields.field(obx, 5)
    if repeats or len(first[0]) > 1:
        return copied(obx, 5)
    if kind in ("CE", "CWE", "CNE"):
        return next(filter(None, parts[:2]), "")
    if kind == "SN" and len(parts) > 1 and not any(parts[2:]):
        return parts[0] + parts[1]
    return "^".join(parts).rstrip("^")


def _unit(obx: hl7.Segment) -> str:
    parts = components(obx, 6)
    if (
        len(parts) > 1 and parts[0].endswith("10") and parts[1][:1].isdigit()
    ):  # 10^9/L, with its caret unescaped
        return "^".join(parts[:2])
    return next(filter(None, parts[:2]), "")
