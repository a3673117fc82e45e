"""The add-on that takes updates from the broker and reports what became of them."""

import logging
import time

from msgspec.json import encode
from msgspec.structs import replace

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.config.addons import UpdatesConfig
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.fleet.planning import Plan, Planner
from vitalgate_edge.fleet.protocol import MAX_CHUNK_BYTES, Update, manifest_filters, update_id
from vitalgate_edge.fleet.transfer import Transfer
from vitalgate_edge.messages import Incoming, Notice, UpdateOutcome, UpdateResult
from vitalgate_edge.storage.models import NewerFormat, Record, Store, stored_model_problem
from vitalgate_edge.topics import output_topic

log = logging.getLogger("vitalgate")


class Receiver(Addon):
    def __init__(self, host: Host, settings: UpdatesConfig) -> None:
        self._host, self._keys = host, settings.keys
        self._name = host.config.gateway.name
        self.subscriptions = manifest_filters(self._name, host.config.streams)
        self._transfers: dict[str, Transfer] = {}
        """For each stream, the newest genuine update, until its outcome has been stored."""
        # Anyone may cause these, so they are gathered, and sent once a tick.
        self._turned_away: dict[str, tuple[str, UpdateResult, str]] = {}
        self._progressed: set[str] = set()
        self._logged: set[tuple[str, str]] = set()

    def on_connect(self) -> None:
        for stream in self._host.config.streams:
            self._report_standing(stream)

    def on_models(self) -> None:
        streams = self._host.config.streams
        self._transfers = {s: transfer for s, transfer in self._transfers.items() if s in streams}
        self._follow()
        self.on_connect()

    def on_message(self, message: Incoming) -> None:
        topic = message.topic.decode(errors="replace")
        stream = topic.split("/")[2]
        if topic.endswith("/manifest"):
            if message.payload:
                self._take_manifest(stream, message)
        elif (transfer := self._transfers.get(stream)) and topic in transfer.wanted:
            self._take_chunk(transfer, topic, message.payload)

    def on_tick(self) -> None:
        for stream, transfer in list(self._transfers.items()):
            if time.monotonic() >= transfer.due_s:
                self._advance(stream, transfer)
        for stream in self._progressed & self._transfers.keys():
            self._report_standing(stream)
        for stream, answer in self._turned_away.items():
            self._report(stream, *answer, retain=False)
        self._progressed, self._turned_away = set(), {}

    def close(self) -> None:
        for stream in self._transfers:
            self._host.problems.resolve(_storing(stream))

    def _take_manifest(self, stream: str, message: Incoming) -> None:
        ours = stream in self._host.config.streams
        try:
            update = Update.read(message.payload, self._keys)
            manifest = update.manifest
            if manifest.stream != stream or manifest.gateway not in (None, self._name):
                raise Refusal("it was signed for another gateway or stream")
            if not ours:
                result: UpdateResult = "skipped" if manifest.gateway is None else "refused"
                self._turned_away[stream] = update.id, result, "it has no stream of this name"
            elif self._is_fresh(update, message.retain):
                self._transfers[stream] = transfer = Transfer(update)
                self._follow()
                self._advance(stream, transfer)
        except Refusal as refusal:
            if ours:
                self._turned_away[stream] = update_id(message.payload), "refused", str(refusal)
                if (stream, str(refusal)) not in self._logged:
                    self._logged.add((stream, str(refusal)))
                    log.warning("refused an update of `%s`: %s", stream, refusal)

    def _is_fresh(self, update: Update, is_retained: bool) -> bool:
        stream = update.manifest.stream
        if transfer := self._transfers.get(stream):
            newest, sequence = transfer.update.id, transfer.update.manifest.sequence
        else:
            record = self._record(stream)
            newest, sequence = record.update or "", record.sequence
        if update.manifest.sequence > sequence:
            return True
        if is_retained or update.id == newest:  # the broker repeats these at each connection
            return False
        raise Refusal("it is older than an update that the gateway has had")

    def _take_chunk(self, transfer: Transfer, topic: str, payload: bytes) -> None:
        if transfer.take(topic, payload, time.monotonic()) and not transfer.wanted:
            self._progressed.add(transfer.update.manifest.stream)
            transfer.ask_for_more()
            self._follow(transfer)

    def _follow(self, asking: Transfer | None = None) -> None:
        wanted = [topic for transfer in self._transfers.values() for topic in transfer.wanted]
        self.subscriptions = [*wanted, *manifest_filters(self._name, self._host.config.streams)]
        self._host.resubscribe(asking.wanted if asking else ())

    def _advance(self, stream: str, transfer: Transfer) -> None:
        """Finish the update if it can be, and otherwise ask for its chunks, perhaps again."""
        host, update = self._host, transfer.update
        transfer.postpone(time.monotonic())
        store, content = Store(host.config, stream), transfer.content
        try:
            record = _writable_record(store)
            running = host.streams[stream].model
            plan = Planner(update.manifest, host.config, running, record).plan(content)
            if plan is None:
                if not transfer.wanted:
                    transfer.ask_for_more()
                self._follow(transfer)
                self._progressed.add(stream)
                return
            new_file = content if plan.result == "applied" else None
            store.write(_after(record, update, plan, store), new_file)
        except (OSError, NewerFormat) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            text = f"cannot store {_storing(stream)}: {cause}"
            host.problems.report(_storing(stream), text, is_storage=True)
            self._progressed.discard(stream)
            self._report(stream, update.id, "failed", f"{text}; it keeps trying")
            return
        del self._transfers[stream]
        self._follow()
        host.problems.resolve(_storing(stream))
        log.info("update %s of `%s`: %s: %s", update.id, stream, plan.result, plan.detail)
        if plan.model:
            host.problems.resolve(stored_model_problem(stream))
            host.run_model(stream, plan.model)
        self._report_standing(stream)

    def _record(self, stream: str) -> Record:
        try:
            return Store(self._host.config, stream).read()
        except UserError:  # stated when the models were loaded
            return Record()

    def _report_standing(self, stream: str) -> None:
        if transfer := self._transfers.get(stream):
            detail = f"it has {transfer.received} of {transfer.total} chunks"
            self._report(stream, transfer.update.id, "receiving", detail)
        else:
            record = self._record(stream)
            self._report(stream, record.update, record.result, record.detail)

    def _report(
        self,
        stream: str,
        update: str | None,
        result: UpdateResult,
        detail: str,
        retain: bool = True,
    ) -> None:
        model = view.model if (view := self._host.streams.get(stream)) else None
        record = self._record(stream) if model else Record()
        history = record.since(model) if model else ()
        outcome = UpdateOutcome(
            gateway=self._name,
            stream=stream,
            time=round(time.time(), 3),
            update=update,
            result=result,
            detail=detail,
            model=model.digest if model else None,
            model_sequence=history[0].sequence if history else None,
            sequence=record.sequence,
            max_chunk_bytes=min(MAX_CHUNK_BYTES, self._host.config.limits.payload_bytes),
        )
        topic = output_topic(self._name, "update", stream)
        self._host.notify(Notice(topic, encode(outcome), retain, subject=retain))


def _storing(stream: str) -> str:
    return f"the update of `{stream}`"


def _writable_record(store: Store) -> Record:
    """A damaged record is started afresh, or the gateway could never be updated again."""
    try:
        return store.read()
    except NewerFormat:
        raise
    except UserError:
        return Record()


def _after(record: Record, update: Update, plan: Plan, store: Store) -> Record:
    record = replace(record, sequence=update.manifest.sequence, update=update.id)
    record = replace(record, result=plan.result, detail=plan.detail)
    if plan.model:
        configured = store.configured_identity() or record.configured
        return replace(record, pushed=plan.pushed, configured=configured)
    return record
