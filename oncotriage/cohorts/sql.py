"""Users' text in SQL, as text."""


def literal(value: object) -> str:
    return "'" + str(value).replace("\0", "").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
