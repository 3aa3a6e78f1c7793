//! One message of a shuffle.
//!
//! It is a run of zigzag varints, and then the [rows](super::rows) if there are any. The numbers are the format, the
//! [`Header`], the count of rows, and for each row its flags and its [`Place`]. A tag's numbers are differences from the
//! tag before, and its partition is spelled out only the first time in a frame.

use crate::time::Mark;
use crate::{Partition, Tag, varint};

const FORMAT: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The sender: its part's place among the shuffle's inputs, its share, and the owner of its checkpoint.
    pub input: usize,
    pub share: usize,
    pub generation: u64,
    /// Whether repeats can be told by their places.
    pub is_ordered: bool,
    pub mark: Mark,
}

/// A row's tag, and how many rows of the same message came before it.
pub type Place = (Tag, i64);

pub fn write(out: &mut Vec<u8>, header: &Header, places: impl ExactSizeIterator<Item = Place>) {
    let Header { input, share, generation, is_ordered, mark } = *header;
    let sender = [input as i64, share as i64, generation as i64];
    let rest = [is_ordered.into(), mark.idle.into(), mark.time, places.len() as i64];
    [FORMAT].into_iter().chain(sender).chain(rest).for_each(|number| put(out, number));
    let (mut partitions, mut before) = (Vec::new(), [0; 4]);
    for (tag, ordinal) in places {
        let known = partitions.iter().rposition(|&partition| partition == tag.partition);
        put(out, (known.unwrap_or(partitions.len()) as i64) << 1 | i64::from(tag.deleted));
        if known.is_none() {
            partitions.push(tag.partition);
            let topic = tag.partition.topic();
            [tag.partition.number().into(), topic.len() as i64].into_iter().for_each(|number| put(out, number));
            out.extend_from_slice(topic.as_bytes());
        }
        for (number, before) in [tag.offset, tag.bus_time, tag.read_time, tag.watermark].into_iter().zip(&mut before) {
            put(out, number.wrapping_sub(std::mem::replace(before, number)));
        }
        put(out, ordinal);
    }
}

/// Leaves the rows in `bytes`. `None` if they are not a frame.
pub fn read(bytes: &mut &[u8]) -> Option<(Header, Vec<Place>)> {
    take(bytes).filter(|&format| format == FORMAT)?;
    let header = Header {
        input: take_size(bytes)?,
        share: take_size(bytes)?,
        generation: take(bytes)? as u64,
        is_ordered: take(bytes)? != 0,
        mark: Mark { idle: take(bytes)? != 0, time: take(bytes)? },
    };
    let count = take_size(bytes).filter(|&count| count <= bytes.len())?;
    let (mut places, mut partitions, mut numbers) = (Vec::with_capacity(count), Vec::new(), [0_i64; 4]);
    for _ in 0..count {
        let flags = take_size(bytes)?;
        if flags >> 1 == partitions.len() {
            let (number, length) = (take(bytes)?.try_into().ok()?, take_size(bytes)?);
            partitions.push(Partition::new(str::from_utf8(bytes.split_off(..length)?).ok()?, number));
        }
        for number in &mut numbers {
            *number = number.wrapping_add(take(bytes)?);
        }
        let ([offset, bus_time, read_time, watermark], partition) = (numbers, *partitions.get(flags >> 1)?);
        places.push((Tag { partition, offset, bus_time, read_time, watermark, deleted: flags & 1 == 1 }, take(bytes)?));
    }
    Some((header, places))
}

#[inline]
fn put(out: &mut Vec<u8>, number: i64) {
    varint::put(out, (number << 1 ^ number >> 63) as u64);
}

#[inline]
fn take(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = varint::take(bytes)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    take(bytes)?.try_into().ok()
}
