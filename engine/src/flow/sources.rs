//! A flow's open sources, as the coordinator commands them.

use std::sync::Arc;

use actix::Addr;
use tokio::sync::oneshot;

use crate::actors::barrier::Barrier;
use crate::actors::source_task::{Order, SourceTask};
use crate::actors::worker::{Measure, Worker};
use crate::{Positions, ReadLimits, Tracker};

pub struct Sources(pub Vec<RunningSource>);

pub struct RunningSource {
    pub name: String,
    pub description: String,
    pub limits: ReadLimits,
    pub start: Positions,
    pub tracker: Arc<dyn Tracker>,
    pub readers: Vec<Addr<Worker<SourceTask>>>,
}

impl Sources {
    pub fn end_epoch(&self, barrier: &Barrier, last: bool) {
        self.order_all(|| Order::EndEpoch { barrier: barrier.clone(), last });
    }

    pub fn note_backlog_drained(&self) {
        self.order_all(|| Order::BacklogDrained);
    }

    fn order_all(&self, order: impl Fn() -> Order) {
        self.0.iter().flat_map(|source| &source.readers).for_each(|reader| reader.do_send(order()));
    }
}

impl RunningSource {
    /// Returns the positions reached. If a reader fails it never returns, and the flow ends with that failure.
    pub async fn read_until(&self, end: Option<Positions>) -> Positions {
        let order = |reader: &Addr<_>| {
            let (reached, answer) = oneshot::channel();
            reader.do_send(Order::ReadUntil { end: end.clone(), reached });
            answer
        };
        let mut positions = Positions::default();
        for answer in self.readers.iter().map(order).collect::<Vec<_>>() {
            let Ok(reached) = answer.await else { return std::future::pending().await };
            positions.extend(reached.iter());
        }
        positions
    }

    pub async fn positions(&self) -> Positions {
        let mut positions = Positions::default();
        for reader in &self.readers {
            let read = reader.send(Measure).await.ok().and_then(|measures| measures.read);
            positions.extend(read.iter().flat_map(|read| read.positions.iter()));
        }
        positions
    }
}
