//! Makes a set of files appear exactly once.
//!
//! They are written to a hidden folder of the flow's own. Creating the next numbered record there, which names them
//! and holds the marker, is the commit. They are then moved into view, by this run or after a crash by the next.
//! A run takes over by creating a record too, which leaves the one before it with a number that is taken.

use fail::fail_point;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use swiftwater_engine::{AcceptMarker, Error, FlowContext, Marker, Result};
use uuid::Uuid;

use crate::delta::{Place, off_the_runtime};
use crate::sinks::taken_over;

const RECORD: &str = ".commit";

pub(crate) struct Journal {
    place: Place,
    flow: FlowContext,
    /// The hidden folder, and its name in `place`.
    folder: (Place, String),
    /// All that was in it when the last record was read.
    leftovers: Vec<String>,
    number: u64,
    last: Record,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    owner: (Uuid, u64),
    marker: Option<Marker>,
    files: Vec<String>,
}

impl Journal {
    pub async fn open(place: &Place, flow: &FlowContext) -> Result<Self> {
        let (place, flow) = (place.clone(), flow.clone());
        off_the_runtime(move || Self::read(place, flow)).await
    }

    /// The whole of a sink's [`take_over`](swiftwater_engine::SinkPlan::take_over).
    pub async fn claim(place: &Place, flow: &FlowContext, accept: AcceptMarker<'_>) -> Result<Option<Marker>> {
        loop {
            let mut journal = Self::open(place, flow).await?;
            let marker = journal.last.marker;
            accept(marker).await?;
            if off_the_runtime(move || journal.take_over()).await? {
                return Ok(marker);
            }
        }
    }

    fn read(place: Place, flow: FlowContext) -> Result<Self> {
        let plain =
            |name| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string().replace("%5F", "_").replace('%', "-");
        let name = format!("_swiftwater/{}.{}", plain(&flow.pipeline), plain(&flow.flow));
        let folder = place.join(&name);
        loop {
            let leftovers = names(&folder)?;
            let (number, last) = match newest(&leftovers) {
                None => (0, Record::default()),
                Some(number) => {
                    // The owner removes each record after the next.
                    let Some(bytes) = folder.read(&record_name(number))? else { continue };
                    let damaged = |cause| Error::external(format!("the last record in {folder} is damaged: {cause}"));
                    (number, serde_json::from_slice(&bytes).map_err(damaged)?)
                }
            };
            return Ok(Self { place, flow, folder: (folder, name), leftovers, number, last });
        }
    }

    pub fn folder(&self) -> &Place {
        &self.folder.0
    }

    /// Finishes the last commit and discards later files. False if the journal has moved on since it was read.
    fn take_over(&mut self) -> Result<bool> {
        if self.flow.restarts > 0 && self.number > 0 && self.last.owner.0 != self.flow.run_id {
            return Err(taken_over(&self.flow));
        }
        let unmoved = self.last.files.iter().filter(|name| self.leftovers.contains(name)).cloned().collect();
        if !self.append(self.last.marker, unmoved)? {
            return Ok(false);
        }
        self.folder().remove(&self.leftovers).map(|()| true)
    }

    pub fn commit(&mut self, marker: Option<Marker>, files: Vec<String>) -> Result<()> {
        fail_point!("files.staged");
        if self.last.owner != self.owner() || !self.append(marker, files)? {
            return Err(taken_over(&self.flow));
        }
        self.folder().remove([record_name(self.number - 1)])
    }

    fn append(&mut self, marker: Option<Marker>, files: Vec<String>) -> Result<bool> {
        let (number, record) = (self.number + 1, Record { owner: self.owner(), marker, files });
        let bytes = serde_json::to_vec(&record).map_err(Error::internal)?;
        // The number may be free only because a newer owner has used it and moved on.
        if !self.folder().create(&record_name(number), bytes.into())? || newest(&names(self.folder())?) != Some(number)
        {
            return Ok(false);
        }
        (self.number, self.last) = (number, record);
        if !self.last.files.is_empty() {
            fail_point!("files.committed");
        }
        for name in &self.last.files {
            self.place.rename(&format!("{}/{name}", self.folder.1), name)?;
        }
        Ok(true)
    }

    fn owner(&self) -> (Uuid, u64) {
        (self.flow.run_id, self.flow.generation)
    }
}

fn record_name(number: u64) -> String {
    format!("{number:020}{RECORD}")
}

fn names(folder: &Place) -> Result<Vec<String>> {
    Ok(folder.files()?.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect())
}

fn newest(names: &[String]) -> Option<u64> {
    names.iter().filter_map(|name| name.strip_suffix(RECORD)?.parse().ok()).max()
}
