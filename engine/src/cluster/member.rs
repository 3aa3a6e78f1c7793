//! One copy's place in a flow's cluster. It runs the shares that the group gives it, and no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{SetOnce, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::keeper::Keeper;
use super::{ClusterFlow, Membership, Shares};
use crate::progress::Listener;
use crate::{Error, ErrorKind, FlowHandle, Result};

/// Copies that start at the same moment have yet to show themselves when each first looks for rivals.
const SECOND_LOOK: Duration = Duration::from_secs(10);
/// A member that cannot say goodbye is taken for dead a little later.
const LEAVING_DEADLINE: Duration = Duration::from_secs(3);

/// Watches and stops one flow in this copy. Dropping it leaves the flow running.
#[derive(Clone)]
pub struct Member {
    keeper: Arc<Keeper>,
    outcome: Arc<SetOnce<Result<()>>>,
}

impl ClusterFlow {
    /// Founds the cluster if this is its first copy. Returns before the group has given this one any work.
    pub async fn join(self, listeners: Vec<Arc<dyn Listener>>) -> Result<Member> {
        let founded = self.find_or_found().await?;
        for abandoned in self.check_for_rivals(&founded.topics).await? {
            tracing::warn!("{}: no copy is using the topics `{abandoned}-*` of another checkpoint", self.whole.name);
        }
        let Membership { assigned, held, contact, left } =
            self.bus.join(&founded.topics.shares(), founded.shares).await?;
        let (tasks, stop, outcome) = Default::default();
        let member =
            Member { keeper: Arc::new(Keeper { flow: self, founded, contact, listeners, tasks, stop }), outcome };
        let Member { keeper, outcome } = member.clone();
        tokio::spawn(async move {
            let served = serve(keeper, assigned, held).await;
            timeout(LEAVING_DEADLINE, left).await.ok();
            outcome.set(served).ok();
        });
        Ok(member)
    }
}

impl Member {
    /// Those that this copy is running now.
    pub fn tasks(&self) -> Vec<FlowHandle> {
        self.keeper.tasks.lock().values().cloned().collect()
    }

    pub fn is_active(&self) -> bool {
        !self.outcome.initialized()
    }

    /// Stops each task with a last checkpoint, and then hands the shares to the other copies.
    pub async fn stop(&self) -> Result<()> {
        self.keeper.stop.cancel();
        self.await_termination().await
    }

    pub async fn await_termination(&self) -> Result<()> {
        self.outcome.wait().await.clone()
    }
}

async fn serve(
    keeper: Arc<Keeper>,
    mut assigned: watch::Receiver<Result<Shares>>,
    held: watch::Sender<Shares>,
) -> Result<()> {
    let (flow, mut running) = (&keeper.flow, JoinSet::new());
    let follow = async {
        let mut releases = BTreeMap::<usize, CancellationToken>::new();
        loop {
            let wanted = assigned.borrow_and_update().clone()?;
            releases.iter().filter(|(index, _)| !wanted.contains(index)).for_each(|(_, release)| release.cancel());
            for &index in &wanted {
                releases.entry(index).or_insert_with(|| {
                    let release = keeper.stop.child_token();
                    let (keeper, released) = (keeper.clone(), release.clone());
                    running.spawn(async move { keeper.keep_share(index, &released).await.map(|()| index) });
                    release
                });
            }
            held.send_replace(releases.keys().copied().collect());
            tokio::select! {
                news = assigned.changed() => news.map_err(|_| Error::internal("the group's thread has ended"))?,
                Some(done) = running.join_next() => drop(releases.remove(&done.map_err(Error::internal)??)),
            }
        }
    };
    let look_again = async {
        sleep(SECOND_LOOK).await;
        match flow.check_for_rivals(&keeper.founded.topics).await {
            Err(rival) if rival.kind() == ErrorKind::Invalid => Err(rival),
            _ => std::future::pending().await,
        }
    };
    let outcome: Result<()> = tokio::select! {
        biased;
        () = keeper.stop.cancelled() => Ok(()),
        outcome = follow => outcome,
        outcome = look_again => outcome,
    };
    keeper.stop.cancel();
    let mut errors = Vec::from_iter(outcome.err().map(|error| error.context(format!("flow `{}`", flow.whole.name))));
    while let Some(done) = running.join_next().await {
        errors.extend(done.map_err(Error::internal).flatten().err());
    }
    Error::all(errors)
}
