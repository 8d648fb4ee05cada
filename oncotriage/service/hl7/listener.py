"""The MLLP listener. A message is stored, scored and logged before it is acknowledged."""

import asyncio
import socket
import sqlite3
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import date
from ipaddress import ip_address, ip_network

import hl7

from oncotriage.errors import safe_error
from oncotriage.schemas.service_settings import Hl7Settings, ServiceSettings
from oncotriage.service.desk import Desk, Job
from oncotriage.service.hl7 import reading, writing
from oncotriage.service.hl7.fields import Rejection, text
from oncotriage.service.hl7.frames import frame, read_frame
from oncotriage.service.hl7.linking import History, Linked, to_answer
from oncotriage.service.hl7.sender import Sender
from oncotriage.service.lineup import log
from oncotriage.service.requests import Refusal
from oncotriage.service.scorer import Row, Scorer
from oncotriage.storage.lab_messages import Observation, open_messages, post, remember
from oncotriage.storage.workspace import Workspace

MOST_CONNECTIONS = 100


@asynccontextmanager
async def listening(
    bound: socket.socket, tls: ssl.SSLContext | None, home: Workspace, settings: ServiceSettings, desk: Desk
) -> AsyncIterator[None]:
    with open_messages(home) as store:
        sender = (
            Sender(settings.hl7.send_to, settings.tls, home, store, desk) if settings.hl7.send_to else None
        )
        listener = Listener(settings.hl7, store, desk, sender)
        server = await asyncio.start_server(
            listener.converse, sock=bound, ssl=tls, limit=settings.hl7.max_bytes + 1
        )
        sending = {asyncio.create_task(sender.run())} if sender else set()
        try:
            yield
        finally:
            server.close()
            async with listener.turn:  # the message in hand is answered
                tasks = listener.connections | sending
                for task in tasks:
                    task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await desk.on_disk(store.commit)  # after any write that is under way


class Listener:
    def __init__(
        self, settings: Hl7Settings, store: sqlite3.Connection, desk: Desk, sender: Sender | None
    ) -> None:
        self._settings, self._store, self._desk, self._sender = settings, store, desk, sender
        self._allowed = list(map(ip_network, settings.allow))
        # One message at a time, so that answers leave in the order of their results.
        self.turn = asyncio.Lock()
        self.connections: set[asyncio.Task[None]] = set()

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task, peer = asyncio.current_task(), ip_address(writer.get_extra_info("peername")[0])
        assert task
        try:
            if (
                not any(peer in network for network in self._allowed)
                or len(self.connections) >= MOST_CONNECTIONS
            ):
                self._desk.metrics.messages.labels("connection_refused").inc()
                log.warning("Refused an MLLP connection from %s: not in `allow`, or one too many.", peer)
                return
            self.connections.add(task)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
                while True:
                    block, whole = await read_frame(reader)
                    async with self.turn:
                        for reply in await self._replies(block, whole):
                            writer.write(frame(reply))
                    await writer.drain()
        finally:
            self.connections.discard(task)
            writer.close()

    async def _replies(self, block: bytes, whole: bool) -> list[bytes]:
        header, answers, rejection = reading.header_of(block), [], None
        if text(header, 9) == "ACK":  # of an answer on this connection
            return []
        try:
            if not whole:
                limit = self._settings.max_bytes
                raise Rejection(
                    207, f"A message may have {limit} bytes. Split it, or raise service.hl7.max_bytes."
                )
            message = await asyncio.to_thread(reading.parse, block, self._settings)
            answers = await self._answer(message, reading.encoding_of(header, self._settings))
        except Rejection as error:
            rejection = error
        except Refusal as refusal:
            rejection = Rejection(207, f"{refusal} Send the message again.")
        except Exception as error:
            log.error("A message failed. %s", safe_error(error))
            rejection = Rejection(207, "The message could not be stored or scored. Send it again.")
        self._desk.metrics.messages.labels("rejected" if rejection else "accepted").inc()
        # The header was read byte for byte, so what is copied from it goes back as it came.
        sent = [own.encode("latin-1", "replace") for own in writing.acknowledgements(header, rejection)]
        return sent + answers

    async def _answer(self, message: hl7.Message, encoding: str) -> list[bytes]:
        """The answers that go back on the connection."""
        patients = await asyncio.to_thread(reading.read_patients, message, self._settings)
        said = {key: patient.observations for key, patient in patients.items()}
        scorer = (await self._desk.current()).standing.scorer
        if any(History(own, scorer).undated() for own in said.values()):
            raise Rejection(
                101, "A result needs the time of its sample, in OBX-14, OBR-7 or SPM-17.", "OBR^1^7"
            )
        known = await self._desk.on_disk(remember, self._store, said, date.today(), self._settings.keep_days)
        source, replies = "hl7" if reading.is_production(message[0]) else "hl7-test", []
        for key, patient in patients.items():
            due = await asyncio.to_thread(to_answer, known[key], said[key][0].message, scorer)
            rows = _Rows(known[key], [linked for linked, _ in due], scorer)
            answers = await self._desk.answer(Job(rows, len(due), source))
            for (linked, again), answer in zip(due, answers, strict=True):
                reply = writing.result(message[0], patient.pid, linked, answer, again)
                replies.append((answer["answer"], reply.encode(encoding, "replace")))
        if not self._sender:
            return [reply for _, reply in replies]
        await self._desk.on_disk(post, self._store, replies)
        self._sender.wake.set()
        return []


class _Rows:
    """The referrals' rows. A challenger, or a champion promoted meanwhile, links them for itself."""

    def __init__(self, observations: list[Observation], linked: list[Linked], scorer: Scorer) -> None:
        self._observations, self._linked, self._scorer = observations, linked, scorer

    def __call__(self, scorer: Scorer) -> list[Row]:
        if scorer is self._scorer:
            return [own.row for own in self._linked]
        history = History(self._observations, scorer)
        return [history.link(own.order.referral).row for own in self._linked]
