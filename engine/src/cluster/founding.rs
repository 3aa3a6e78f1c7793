//! Takes a flow's checkpoint into a cluster, once.
//!
//! The first copy claims the checkpoint as any run would, creates the topics, and writes one last manifest that has the
//! cluster's [`Layout`]. That manifest never changes again. Each task starts from its own piece of it.

use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use uuid::Uuid;

use super::ClusterFlow;
use super::topics::Topics;
use crate::checkpoint::{Checkpoint, Claim, Layout, Manifest, START_AGAIN, adopt, check_fit, settle_with_sink};
use crate::flow::{Storage, blocking};
use crate::state::KEY_GROUPS;
use crate::{Error, ErrorKind, FlowContext, Result};

/// Copies that start together fence each other. All but the last then find the work done.
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub struct Founded {
    pub id: Uuid,
    pub shares: usize,
    pub topics: Topics,
}

impl ClusterFlow {
    /// Checks the flow against its sources and its checkpoint. `None` if it has no cluster yet.
    pub(super) async fn examine(&self) -> Result<Option<Founded>> {
        let checks = join_all(self.whole.stage.sources().map(|(_, source)| source.check())).await;
        Error::all(checks.into_iter().chain([self.whole.check_settings()]).filter_map(Result::err))?;
        if self.whole.full_refresh { Ok(None) } else { self.find().await }
    }

    pub(super) async fn find_or_found(&self) -> Result<Founded> {
        let mut founded = self.examine().await?;
        if self.whole.full_refresh {
            self.dissolve().await?;
        }
        let started = Instant::now();
        loop {
            if let Some(founded) = founded {
                return Ok(founded);
            }
            match self.found().await {
                Err(error) if error.kind() == ErrorKind::Checkpoint || error.kind() == ErrorKind::Unavailable => {
                    let jitter = f64::from(Uuid::new_v4().as_bytes()[0]) / 256.0;
                    tokio::time::sleep((FIRST_PAUSE + started.elapsed() / 4).mul_f64(0.5 + jitter)).await;
                    founded = self.find().await?;
                    match founded {
                        Some(_) => {}
                        None if started.elapsed() > PATIENCE => return Err(error),
                        None => tracing::warn!("{}: {}; trying again", self.whole.name, error.message()),
                    }
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn first_shares(&self) -> Result<usize> {
        if let Some(shares) = self.wanted_shares {
            return Ok(shares);
        }
        let buses: Vec<_> = self.whole.stage.sources().filter_map(|(_, source)| source.bus()).collect();
        let widths = try_join_all(buses.iter().map(|bus| bus.width())).await?;
        Ok(widths.into_iter().max().unwrap_or(1).clamp(1, KEY_GROUPS))
    }

    pub(super) fn topics(&self, id: Uuid) -> Topics {
        Topics::new(&self.whole.pipeline, &self.whole.name, id)
    }

    /// Copies that do not see the same storage would each do all of the work.
    pub(super) async fn check_for_rivals(&self, ours: &Topics) -> Result<Vec<String>> {
        let mut abandoned = Vec::new();
        for topic in self.bus.topics().await? {
            let Some(theirs) = ours.rival(&topic) else { continue };
            if self.bus.is_in_use(&topic).await? {
                let problem = format!("other copies are running it from another checkpoint than {}", self.root);
                return Err(Error::invalid(problem)
                    .for_option("storage")
                    .with_help("give all copies a `storage` that they share, or give this pipeline another `name`"));
            }
            abandoned.push(theirs.to_owned());
        }
        Ok(abandoned)
    }

    async fn manifest(&self) -> Result<Option<Manifest>> {
        let root = self.root.clone();
        blocking(move || root.newest()).await
    }

    async fn find(&self) -> Result<Option<Founded>> {
        let Some(manifest) = self.manifest().await? else { return Ok(None) };
        let Some(Layout { shares, shape, topic_ids }) = &manifest.committed.cluster else {
            return check_fit(&manifest, &self.whole.pipeline, &self.whole.stage).map(|()| None);
        };
        // A shape with more or fewer parts or sources also differs in a line that both have.
        let change = match (shape.iter().zip(self.shape()).find(|(theirs, ours)| *theirs != ours), self.wanted_shares) {
            (Some((theirs, ours)), _) => Some(format!("it has `{theirs}` where this flow has `{ours}`")),
            (None, Some(wanted)) if wanted != *shares => Some(format!("it has {shares} shares, not {wanted}")),
            (None, _) => None,
        };
        if let Some(change) = change {
            return Err(Error::checkpoint(format!("the cluster in {} does not fit: {change}", self.root))
                .with_help(format!("undo the change, or stop all copies and {START_AGAIN}")));
        }
        let mut topics = self.topics(manifest.flow_id);
        topics.ids.clone_from(topic_ids);
        try_join_all(self.shuffles().map(|number| topics.check_shuffle(number, &*self.bus))).await?;
        Ok(Some(Founded { id: manifest.flow_id, shares: *shares, topics }))
    }

    fn shuffles(&self) -> impl Iterator<Item = usize> {
        let sendings = self.parts.iter().filter_map(|part| part.sending.as_ref());
        sendings.filter(|sending| sending.input == 0).map(|sending| sending.shuffle.number)
    }

    async fn found(&self) -> Result<Founded> {
        let (flow, shares) = (&self.whole, self.first_shares().await?);
        let mut context = FlowContext::new(&flow.pipeline, &flow.name);
        let storage = Storage::open(Some(self.root.clone()), context.run_id).await?;
        let manifest = storage.claim(Claim::Start, flow).await?;
        (context.id, context.generation) = (manifest.flow_id, manifest.generation);
        let mut topics = self.topics(context.id);
        self.check_for_rivals(&topics).await?;

        let mut start = manifest.committed.clone();
        if !start.pipeline.is_empty() {
            let still_owner = || storage.confirm_ownership().boxed();
            start = settle_with_sink(manifest.clone(), &*flow.sink, &context, &still_owner).await?;
        }
        // Only now and never later: a shuffle that was deleted has lost rows, and an empty one would hide that.
        let shuffles: Vec<_> = self.shuffles().map(|number| topics.shuffle(number)).collect();
        try_join_all(shuffles.iter().chain([&topics.shares()]).map(|name| self.bus.create(name, shares))).await?;
        for name in shuffles {
            let id = self.bus.id_of(&name).await?;
            topics.ids.extend(id.map(|id| (name, id)));
        }

        let cluster = Some(Layout { shares, shape: self.shape(), topic_ids: topics.ids.clone() });
        let committed = Checkpoint { cluster, ..adopt(start, &flow.pipeline, &flow.stage) };
        commit(&storage, Manifest { committed, pending: None, ..manifest }).await?;
        Ok(Founded { id: context.id, shares, topics })
    }
}

pub(super) async fn commit(storage: &Storage, manifest: Manifest) -> Result<()> {
    let written = storage.with(manifest, |store, manifest| store.write_manifest(manifest).map(|()| store.tidy(None)));
    written.await.map(drop)
}
