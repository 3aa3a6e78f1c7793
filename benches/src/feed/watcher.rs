//! Follows a Delta table's log as any reader would, and notes when it came to hold how many rows.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use swiftwater::connectors::delta::{Place, Table};
use swiftwater_tests::PATIENCE;
use tokio::sync::watch;

const POLL: Duration = Duration::from_millis(5);

type Sightings = Vec<(u64, Instant)>;

pub struct Watcher(watch::Receiver<Sightings>);

impl Watcher {
    pub fn start(folder: &Path) -> Result<Self> {
        let (place, (sender, receiver)) = (Place::parse("history", folder)?, watch::channel(Sightings::new()));
        std::thread::spawn(move || watch_log(&place, &sender).inspect_err(|error| eprintln!("{error:#}")));
        Ok(Self(receiver))
    }

    pub fn first_had(&self, rows: u64) -> Option<Instant> {
        self.0.borrow().iter().find(|(seen, _)| *seen >= rows).map(|(_, at)| *at)
    }

    /// Fails unless the table comes to hold exactly this many.
    pub async fn reaches(&self, rows: u64) -> Result<Instant> {
        let mut sightings = self.0.clone();
        let reached = sightings.wait_for(|sightings| sightings.last().is_some_and(|(seen, _)| *seen >= rows));
        let sightings = tokio::time::timeout(PATIENCE, reached).await.context("the history stayed short")??;
        let (seen, at) = *sightings.iter().find(|(seen, _)| *seen >= rows).expect("it was waited for");
        ensure!(seen == rows, "the history holds {seen} rows, not {rows}");
        Ok(at)
    }
}

fn watch_log(place: &Place, sightings: &watch::Sender<Sightings>) -> Result<()> {
    let (mut table, mut counted) = (None::<Table>, None);
    while !sightings.is_closed() {
        match &mut table {
            Some(table) => table.refresh()?,
            None => table = Table::open(place)?,
        }
        if let Some(table) = table.as_ref().filter(|table| counted.replace(table.version()) != Some(table.version())) {
            let rows = count_rows(table)?;
            sightings.send_modify(|sightings| sightings.push((rows, Instant::now())));
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

fn count_rows(table: &Table) -> Result<u64> {
    let rows = |action: Value| {
        let statistics: Value = serde_json::from_str(action["stats"].as_str()?).ok()?;
        statistics["numRecords"].as_u64()
    };
    table.files().iter().map(|file| rows(serde_json::to_value(file)?).context("a file has no count of its rows")).sum()
}
