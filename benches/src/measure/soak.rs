//! Whether memory and checkpoint storage stay level through a long run.

use std::time::Duration;

use anyhow::Result;

use super::latency;
use super::live::Live;
use super::running::Running;
use crate::output::Topic;
use crate::report::{Figures, Verdict};
use crate::usage;

/// Shares no factor with a checkpoint interval, so the samples fall at every point of a cycle.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(503);

pub async fn measure(engine: Running, mut live: Live<'_, Topic>, figures: &mut Figures) -> Result<Verdict> {
    let (pid, storage) = (engine.id(), live.places.storage());
    let (mut resident, mut stored) = (Vec::new(), Vec::new());
    let sample = async {
        while let Ok(megabytes) = usage::resident_mb(pid) {
            resident.push(megabytes);
            stored.push(usage::folder_mb(&storage));
            tokio::time::sleep(BETWEEN_SAMPLES).await;
        }
    };
    let (verdict, ()) = tokio::join!(latency::measure(engine, &mut live, figures), sample);
    (figures.resident_mb_by_tenth, figures.stored_mb_by_tenth) = (most_by_tenth(&resident), most_by_tenth(&stored));
    verdict
}

fn most_by_tenth(samples: &[f64]) -> Vec<f64> {
    let tenth = |n: usize| &samples[n * samples.len() / 10..(n + 1) * samples.len() / 10];
    (0..10).filter_map(|n| tenth(n).iter().copied().reduce(f64::max)).collect()
}
