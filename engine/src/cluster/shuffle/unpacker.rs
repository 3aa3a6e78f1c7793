//! The receiving side: turns frames into rows, drops the repeats, and combines the senders' watermarks.
//!
//! What it remembers is saved beside the offset, as [notes](Positions::set_note).

use std::sync::Arc;

use arrow::array::BooleanArray;
use hashbrown::HashMap;

use super::Shuffle;
use super::frame::{self, Header, Place};
use super::rows::RowReader;
use crate::time::{Mark, NO_WATERMARK};
use crate::{Batch, Error, Partition, Positions, Result};

/// Below that of any row.
const NOTHING_SEEN: (i64, i64) = (-1, 0);

pub struct Unpacker {
    shuffle: Arc<Shuffle>,
    rows: RowReader,
    /// By input and share.
    senders: Vec<Vec<Sender>>,
    /// For each input's source partitions, the highest offset and ordinal so far.
    highest: HashMap<(usize, Partition), (i64, i64)>,
}

#[derive(Clone, Copy, Default)]
struct Sender {
    generation: u64,
    mark: Mark,
}

impl Unpacker {
    pub fn new(shuffle: Arc<Shuffle>, shares: usize, saved: &Positions) -> Result<Self> {
        let senders = vec![vec![Sender::default(); shares]; shuffle.are_siblings.len()];
        let mut unpacker = Self { rows: RowReader::new(&shuffle.schema)?, shuffle, senders, highest: HashMap::new() };
        for (name, value) in saved.notes() {
            unpacker.restore(name, value).ok_or_else(|| Error::checkpoint(format!("its note `{name}` is unknown")))?;
        }
        Ok(unpacker)
    }

    /// The frame's rows that are new, if it has any rows.
    pub fn unpack(&mut self, mut bytes: &[u8]) -> Result<Option<Batch>> {
        let foreign = || Error::external("it was not written by this flow, or by this release");
        let (header, places) = frame::read(&mut bytes).ok_or_else(foreign)?;
        self.hear(&header).ok_or_else(foreign)?;
        if places.is_empty() {
            return Ok(None);
        }
        let rows = self.rows.read(bytes)?.filter(|rows| rows.num_rows() == places.len()).ok_or_else(foreign)?;
        let batch = Batch { rows, tags: places.iter().map(|(tag, _)| *tag).collect() };
        if !header.is_ordered {
            return Ok(Some(batch));
        }
        let are_new = self.pass(header.input, &places);
        if are_new.contains(&false) { batch.filter(&BooleanArray::from(are_new)).map(Some) } else { Ok(Some(batch)) }
    }

    pub fn watermark(&self) -> Mark {
        Mark::combine(self.senders.iter().zip(&self.shuffle.are_siblings).map(|(senders, &are_siblings)| {
            let marks = senders.iter().map(|sender| sender.mark);
            if are_siblings { Mark::of_siblings(marks) } else { Mark::combine(marks) }
        }))
    }

    /// A watermark is true whoever sent it, since its rows came first. Only the newest owner knows whether it is idle.
    fn hear(&mut self, header: &Header) -> Option<()> {
        let sender = self.senders.get_mut(header.input)?.get_mut(header.share)?;
        sender.mark.time = sender.mark.time.max(header.mark.time);
        if header.generation >= sender.generation {
            (sender.generation, sender.mark.idle) = (header.generation, header.mark.idle);
        }
        Some(())
    }

    /// For each row, whether it is above all that came before.
    fn pass(&mut self, input: usize, places: &[Place]) -> Vec<bool> {
        let mut are_new = Vec::with_capacity(places.len());
        for run in places.chunk_by(|(one, _), (next, _)| one.partition == next.partition) {
            let highest = self.highest.entry((input, run[0].0.partition)).or_insert(NOTHING_SEEN);
            for place in run.iter().map(|(tag, ordinal)| (tag.offset, *ordinal)) {
                are_new.push(place > *highest);
                *highest = place.max(*highest);
            }
        }
        are_new
    }

    pub fn save(&self, positions: &mut Positions) {
        for (input, senders) in self.senders.iter().enumerate() {
            for (share, Sender { generation, mark }) in senders.iter().enumerate() {
                let notes = [
                    ("generation", *generation as i64, 0),
                    ("watermark", mark.time, NO_WATERMARK),
                    ("idle", mark.idle.into(), 0),
                ];
                for (what, value, _) in notes.into_iter().filter(|(_, value, first)| value != first) {
                    positions.set_note(&format!("{what} {input} {share}"), value);
                }
            }
        }
        for (&(input, partition), &(offset, ordinal)) in &self.highest {
            for (what, value) in [("offset", offset), ("ordinal", ordinal)] {
                positions.set_note(&format!("{what} {input} {} {}", partition.number(), partition.topic()), value);
            }
        }
    }

    fn restore(&mut self, name: &str, value: i64) -> Option<()> {
        let mut words = name.splitn(4, ' ');
        let (what, input, number) = (words.next()?, words.next()?.parse::<usize>().ok()?, words.next()?);
        if let Some(topic) = words.next() {
            let partition = Partition::new(topic, number.parse().ok()?);
            let (offset, ordinal) = self.highest.entry((input, partition)).or_insert(NOTHING_SEEN);
            *(if what == "offset" { offset } else { ordinal }) = value;
            return Some(());
        }
        let sender = self.senders.get_mut(input)?.get_mut(number.parse::<usize>().ok()?)?;
        match what {
            "generation" => sender.generation = value as u64,
            "watermark" => sender.mark.time = value,
            "idle" => sender.mark.idle = value != 0,
            _ => return None,
        }
        Some(())
    }
}
