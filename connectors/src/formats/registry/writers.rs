//! The schemas that a stream's messages name, each fetched once and turned into a plan for reading them.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::BoxFuture;
use swiftwater_engine::Result;

use super::{Registry, SchemaText};
use crate::formats::Malformed;

/// Stray bytes can name any number of ids, so all are forgotten beyond this many.
const MAX_KNOWN: usize = 1024;
/// An id that the registry lacks may yet be given out.
const ABSENCE_LASTS: Duration = Duration::from_secs(1);

pub(in crate::formats) struct Writers<P> {
    registry: Arc<Registry>,
    new_plan: Box<NewPlan<P>>,
    known: HashMap<u32, Known<P>>,
    fetching: Option<(u32, BoxFuture<'static, Result<Option<SchemaText>>>)>,
}

type NewPlan<P> = dyn Fn(&SchemaText) -> Result<P> + Send;

enum Known<P> {
    Plan(P),
    Unusable(Malformed),
    Absent { asked: Instant },
}

impl<P> Writers<P> {
    pub fn new(registry: Arc<Registry>, new_plan: impl Fn(&SchemaText) -> Result<P> + Send + 'static) -> Self {
        Self { registry, new_plan: Box::new(new_plan), known: HashMap::default(), fetching: None }
    }

    /// `None` until the schema has been fetched.
    #[inline]
    pub fn plan(&mut self, id: u32) -> Result<Option<&mut P>, Malformed> {
        match self.known.get_mut(&id) {
            Some(Known::Plan(plan)) => Ok(Some(plan)),
            Some(Known::Unusable(reason)) => Err(reason.clone()),
            Some(Known::Absent { asked }) if asked.elapsed() < ABSENCE_LASTS => {
                Err(Malformed::new(format!("{} has no schema with the id {id}", self.registry)))
            }
            _ => {
                let registry = self.registry.clone();
                self.fetching = Some((id, async move { registry.by_id(id).await }.boxed()));
                Ok(None)
            }
        }
    }

    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Some((id, fetch)) = &mut self.fetching else { return Poll::Ready(Ok(())) };
        let (id, fetched) = (*id, ready!(fetch.poll_unpin(cx)));
        self.fetching = None;
        let known = match fetched?.map(|text| (self.new_plan)(&text)) {
            Some(Ok(plan)) => Known::Plan(plan),
            Some(Err(error)) => Known::Unusable(Malformed::new(format!("its schema, {id}: {}", error.message()))),
            None => Known::Absent { asked: Instant::now() },
        };
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(id, known);
        Poll::Ready(Ok(()))
    }
}
