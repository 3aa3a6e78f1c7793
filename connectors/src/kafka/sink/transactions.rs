//! Exactly-once: one transaction an epoch, which also commits a [`Note`] with the epoch's marker.

use std::sync::Arc;
use std::time::Duration;

use fail::fail_point;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use parking_lot::Mutex;
use swiftwater_engine::{AcceptMarker, Error, ErrorKind, FlowContext, Marker, Result, SinkQueue};
use uuid::Uuid;

use super::Target;
use super::notes::Note;
use super::transactional_id::TransactionalId;
use crate::kafka::ffi::{Client, Producer};
use crate::kafka::settings::Settings;
use crate::kafka::threads::off_thread;

/// When connections are cut, librdkafka can lose a note, and then heeds no timeout of its own. The flow restarts.
const NOTE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Transactions {
    /// Its name is also that of the note's group.
    id: TransactionalId,
    topic: String,
    run_id: Uuid,
    is_restart: bool,
    open: Arc<Mutex<OpenTransaction>>,
}

#[derive(Default)]
struct OpenTransaction {
    has_rows: bool,
    /// The one with its own marker.
    note: Option<Sending>,
}

/// A note that is on its way, whether or not this is awaited.
type Sending = Shared<BoxFuture<'static, Result<()>>>;

impl Transactions {
    pub fn new(target: Arc<Target>, flow: &FlowContext) -> Self {
        let topic = target.sink.topic.clone().unwrap_or_default();
        let id = TransactionalId::new(target, flow);
        Self { id, topic, run_id: flow.run_id, is_restart: flow.restarts > 0, open: Arc::default() }
    }

    /// Looks before it fences, so that a run which is refused leaves the rightful writer alone.
    pub async fn take_over(&self, accept: AcceptMarker<'_>) -> Result<(Producer, Option<Marker>)> {
        if self.look(self.read_note().await?, accept).await.is_err() {
            // A commit may be under way, and this waits for it.
            self.read_stable_note().await.ok();
            self.look(self.read_note().await?, accept).await?;
        }
        fail_point!("kafka.before_fence");
        let producer = self.id.start_producer(self.id.target.sink.settings.clone()).await?;
        fail_point!("kafka.fenced");
        let marker = self.look(self.read_note_after_fencing().await?, accept).await?;
        self.send_note(&producer.client, marker).await?;
        self.id.commit_and_begin(producer.client.clone()).await?;
        Ok((producer, marker))
    }

    async fn look(&self, note: Note, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        if self.is_restart {
            self.check_owner(&note)?;
        }
        accept(note.marker).await.map(|()| note.marker)
    }

    fn check_owner(&self, note: &Note) -> Result<()> {
        if note.owner.is_none_or(|owner| owner == self.run_id) {
            return Ok(());
        }
        Err(Error::checkpoint(format!("another run has taken over Kafka transaction `{}`", self.id.name))
            .with_help("run one copy of a flow at a time; this one has stopped, and wrote nothing twice"))
    }

    async fn read_note(&self) -> Result<Note> {
        Note::read(&self.id.target.sink.settings, &self.id.name, &self.topic, "read_uncommitted").await
    }

    async fn read_stable_note(&self) -> Result<Note> {
        Note::read(&self.id.target.sink.settings, &self.id.name, &self.topic, "read_committed").await
    }

    /// Fencing ends the last transaction, so the note is stable by now, unless Kafka has left that transaction hanging:
    /// version 4.4 takes a partition that has no leader for a deleted one, and does not tell it the outcome.
    ///
    /// To go on from the older note would repeat rows, since our next commit would take in those that hang. Nor can
    /// we abort them: Kafka may have committed the rest.
    async fn read_note_after_fencing(&self) -> Result<Note> {
        let has_timed_out = |read: &Result<Note>| read.as_ref().is_err_and(|e| e.kind() == ErrorKind::Unavailable);
        let mut last_seen = None;
        loop {
            let stable = self.read_stable_note().await;
            if !has_timed_out(&stable) {
                return stable;
            }
            // An outage fails this read too, and a successor changes the note.
            let seen = Some(self.read_note().await?);
            if last_seen.is_some() {
                return if seen == last_seen { Err(self.hanging()) } else { stable };
            }
            last_seen = seen;
        }
    }

    fn hanging(&self) -> Error {
        let Self { id: TransactionalId { name, .. }, topic, .. } = self;
        Error::external(format!("Kafka has left a transaction hanging in consumer group `{name}`")).with_help(format!(
            "use `kafka-transactions.sh` to `find-hanging` and `abort` it, both in topic `{topic}` and in \
             `__consumer_offsets`; then start the flow again"
        ))
    }

    /// A producer in the place of this run's own, whose transaction was aborted.
    pub async fn fence(&self, settings: Settings) -> Result<Producer> {
        fail_point!("kafka.aborted");
        let producer = self.id.start_producer(settings).await?;
        self.check_owner(&self.read_note_after_fencing().await?).map(|()| producer)
    }

    /// What to await before a transaction's first rows: a note, which the one with the marker replaces later.
    ///
    /// So a transaction that Kafka leaves hanging shows in the note. It is also quicker: Kafka turns a transaction away
    /// until it has finished the last, and librdkafka then tries offsets again at once, but rows only after 20 ms.
    pub fn before_rows(&self, client: &Client) -> Option<Sending> {
        let mut open = self.open.lock();
        let had_rows = std::mem::replace(&mut open.has_rows, true);
        (!had_rows).then(|| open.note.clone().unwrap_or_else(|| self.send_note(client, None)))
    }

    /// Sends the marker while the checkpoint is being written, which leaves the commit one round trip.
    pub fn prepare(&self, client: &Client, queue: &SinkQueue) {
        self.open.lock().note = queue.coming_marker().map(|marker| self.send_note(client, Some(marker)));
    }

    pub async fn commit(&self, client: Client, marker: Marker) -> Result<()> {
        let sent = std::mem::take(&mut *self.open.lock()).note;
        sent.unwrap_or_else(|| self.send_note(&client, Some(marker))).await?;
        fail_point!("kafka.marker_sent");
        self.id.commit_and_begin(client).await
    }

    /// Fails if the producer has been fenced.
    pub async fn abort(&self, client: Client) -> Result<()> {
        let open = std::mem::take(&mut *self.open.lock());
        // librdkafka takes one such call at a time.
        OptionFuture::from(open.note).await;
        self.id.abort(client).await
    }

    fn send_note(&self, client: &Client, marker: Option<Marker>) -> Sending {
        let (this, client) = (self.clone(), client.clone());
        let send = move || {
            let offsets = Note { owner: Some(this.run_id), marker }.to_offsets(&this.topic)?;
            this.id.until_settled("add a marker to", || client.send_offsets(&this.id.name, &offsets))
        };
        let lost = Error::unavailable(format!("Kafka transaction `{}` has not taken its note in time", self.id.name));
        tokio::time::timeout(NOTE_TIMEOUT, off_thread(send)).map(|sent| sent.unwrap_or(Err(lost))).boxed().shared()
    }
}
