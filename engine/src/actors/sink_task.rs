//! Runs a sink's writer.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::activity::Activity;
use super::lane::Inbox;
use super::ledger::Ledger;
use super::worker::{Measures, Task};
use crate::cluster::shuffle::Packer;
use crate::{Result, SinkQueue, Writer};

pub struct SinkTask {
    writer: LocalBoxFuture<'static, Result<Infallible>>,
    ledger: Arc<Ledger>,
}

impl SinkTask {
    pub fn new(writer: Box<dyn Writer>, inbox: Inbox, packer: Option<Packer>, ledger: Arc<Ledger>) -> Self {
        Self { writer: writer.run(SinkQueue::new(inbox, packer, ledger.clone())), ledger }
    }
}

impl Task for SinkTask {
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.writer.poll_unpin(cx).map(|Err(error)| Err(error))
    }

    fn measure(&mut self) -> Measures {
        Measures::default()
    }

    fn take_activity(&mut self) -> Activity {
        self.ledger.take_activity()
    }
}
