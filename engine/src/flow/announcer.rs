//! Tells each source what is committed, so that lag monitors can see it. No checkpoint waits for that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use super::sources::Sources;
use crate::{Error, FlowContext, Positions, Trouble};

const DEADLINE: Duration = Duration::from_secs(5);

/// Returns when `news` has ended and its last positions have been tried.
pub async fn announce(
    flow: FlowContext,
    sources: Arc<Sources>,
    mut news: watch::Receiver<BTreeMap<String, Positions>>,
) {
    let (mut announced, mut trouble) = (BTreeMap::new(), None::<Trouble>);
    while news.changed().await.is_ok() {
        let (committed, mut failure) = (news.borrow_and_update().clone(), None);
        for source in &sources.0 {
            let positions = &committed[&source.name];
            if announced.get(&source.name) != Some(positions) {
                let outcome = timeout(DEADLINE, source.tracker.committed(positions)).await;
                match outcome.map_err(Error::unavailable).flatten() {
                    Ok(()) => drop(announced.insert(source.name.clone(), positions.clone())),
                    Err(error) => failure = Some(format!("cannot publish the positions of `{}`: {error}", source.name)),
                }
            }
        }
        trouble = failure.map(|message| trouble.unwrap_or_else(|| flow.report_trouble(message)));
    }
}
