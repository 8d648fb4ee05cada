"""MLLP's frames. Unlike the library's reader, this one passes over stray bytes, and keeps a long message's header."""

import asyncio

from hl7.mllp.streams import CARRIAGE_RETURN, END_BLOCK, START_BLOCK

_END: bytes = END_BLOCK + CARRIAGE_RETURN


def frame(message: bytes) -> bytes:
    return b"".join([START_BLOCK, message, _END])


async def read_frame(reader: asyncio.StreamReader) -> tuple[bytes, bool]:
    """The next message, and whether it is whole. Of one past the reader's limit, only the start is kept."""
    start = b""
    while True:
        try:
            block = await reader.readuntil(_END)
        except asyncio.LimitOverrunError as overrun:
            dropped = await reader.readexactly(overrun.consumed)
            start = start or dropped[:4096]
        else:
            return (start or block.removesuffix(_END)).rpartition(START_BLOCK)[2], not start
