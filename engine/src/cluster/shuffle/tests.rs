use std::task::{Context, Poll, Waker};

use arrow::array::{
    ArrayRef, AsArray, DictionaryArray, Int64Array, NullArray, RecordBatch, StringViewArray, StructArray,
};
use arrow::datatypes::{Int32Type, Int64Type};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::sync::mpsc;

use super::unpacker::Unpacker;
use super::*;
use crate::actors::barrier::Barrier;
use crate::actors::lane::{Inbox, Message};
use crate::cluster::Share;
use crate::cluster::parts::Sending;
use crate::time::Mark;
use crate::{Batch, Marker, Partition, Positions, Tag};

const SHARES: usize = 2;

/// A frame, and the share that it is for.
type Frame = (usize, Vec<u8>);

fn shuffle_of(rows: &RecordBatch, key: Vec<usize>) -> Arc<Shuffle> {
    Arc::new(Shuffle::new(1, &rows.schema(), key, vec![false]))
}

/// The frames of one run of a sender. A barrier follows each message, so that none waits for a timer.
fn send(shuffle: &Arc<Shuffle>, share: usize, generation: u64, messages: Vec<Message>) -> Vec<Frame> {
    let sending = Arc::new(Sending { shuffle: shuffle.clone(), input: 0, is_ordered: true, doubt: None });
    let ((failures, mut failed), mut inbox) = (mpsc::unbounded_channel(), Inbox::default());
    let mut packer = Packer::new(sending, Share { index: share, count: SHARES }, generation, failures).unwrap();
    let (lane, mut frames) = (inbox.add_lane(), Vec::new());
    for message in messages {
        lane.send(message);
        lane.send(Message::Barrier(Barrier::new(Marker::default()).0));
        while let Poll::Ready(Message::Rows(Batch { rows, .. })) =
            packer.poll_next(&mut inbox, &mut Context::from_waker(Waker::noop()))
        {
            let shares = rows.column(0).as_primitive::<Int32Type>().values().iter().map(|&share| share as usize);
            frames.extend(shares.zip(rows.column(1).as_binary::<i32>().iter().flatten().map(Vec::from)));
        }
    }
    assert_eq!(failed.try_recv().ok(), None);
    frames
}

fn restarted(unpacker: &Unpacker, shuffle: &Arc<Shuffle>) -> Unpacker {
    let mut saved = Positions::default();
    unpacker.save(&mut saved);
    Unpacker::new(shuffle.clone(), SHARES, &saved).unwrap()
}

fn receiver(shuffle: &Arc<Shuffle>) -> Unpacker {
    Unpacker::new(shuffle.clone(), SHARES, &Positions::default()).unwrap()
}

fn tag(partition: i32, offset: i64) -> Tag {
    Tag::new(Partition::new("in", partition), offset, 7, 9)
}

/// Each message of two partitions gives three rows, and each row is a number of its own.
fn numbered(messages: impl Iterator<Item = (i32, i64)>) -> Batch {
    let rows = messages.flat_map(|(partition, offset)| (0..3).map(move |nth| (partition, offset, nth)));
    let (numbers, tags): (Vec<_>, Vec<_>) = rows
        .map(|(partition, offset, nth)| (offset * 6 + i64::from(partition) * 3 + nth, tag(partition, offset)))
        .unzip();
    Batch { rows: RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(numbers)) as ArrayRef)]).unwrap(), tags }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn a_replay_beside_its_zombie_gives_each_row_once(
        checkpoint in 0..8_i64,
        zombie_rows in 0..48_usize,
        sizes in [1..9_usize, 1..9_usize],
        turns in prop::collection::vec(any::<bool>(), 200),
    ) {
        let cut = |rows: Batch, size: usize| -> Vec<_> {
            (0..rows.len()).step_by(size).map(|at| Message::Rows(rows.slice(at, size.min(rows.len() - at)))).collect()
        };
        let in_turn = numbered((0..16).flat_map(|offset| [(0, offset), (1, offset)]));
        let shuffle = shuffle_of(&in_turn.rows, vec![0]);
        let saved_rows = checkpoint as usize * 6;
        let stored = send(&shuffle, 0, 1, cut(in_turn.slice(0, saved_rows), sizes[0]));
        let zombie = send(&shuffle, 0, 1, cut(in_turn.slice(saved_rows, zombie_rows), sizes[0]));
        let one_by_one = numbered([1, 0].into_iter().flat_map(|partition| (checkpoint..16).map(move |at| (partition, at))));
        let mut runs = [zombie.into_iter(), send(&shuffle, 0, 2, cut(one_by_one, sizes[1])).into_iter()];
        let mixed: Vec<_> = turns.iter().filter_map(|&turn| runs[usize::from(turn)].next()).collect();

        let (mut receivers, mut numbers) = ([receiver(&shuffle), receiver(&shuffle)], Vec::new());
        for (nth, (share, frame)) in stored.into_iter().chain(mixed).chain(runs.into_iter().flatten()).enumerate() {
            if nth % 5 == 0 {
                receivers[share] = restarted(&receivers[share], &shuffle);
            }
            let batch = receivers[share].unpack(&frame).unwrap().unwrap();
            numbers.extend_from_slice(batch.rows.column(0).as_primitive::<Int64Type>().values());
        }
        numbers.sort_unstable();
        prop_assert_eq!(numbers, Vec::from_iter(0..96));
    }
}

#[test]
fn rows_of_any_size_and_type_keep_their_values_and_tags() {
    let long = "x".repeat(200_000);
    let texts: ArrayRef = Arc::new(StringViewArray::from(vec![Some(&*long), None, Some(&*long)]));
    let colours: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter(["red", "blue", "red"]));
    let extreme = Tag { deleted: true, watermark: i64::MAX, bus_time: -1, ..tag(0, 1) };
    let tags = vec![tag(0, 0), extreme, tag(1, i64::MAX)];
    for columns in [vec![texts, colours], vec![Arc::new(NullArray::new(3))], vec![]] {
        let field = |column: &ArrayRef| Field::new("c", column.data_type().clone(), true);
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        let batch = Batch::new(schema, columns, tags.clone()).unwrap();
        let shuffle = shuffle_of(&batch.rows, Vec::new());
        let (frames, mut receiver) = (send(&shuffle, 0, 1, vec![Message::Rows(batch.clone())]), receiver(&shuffle));
        assert!(frames.iter().all(|(_, frame)| frame.len() < 256 << 10));
        let received = Batch::concat(frames.iter().flat_map(|(_, frame)| receiver.unpack(frame).unwrap()).collect());
        assert_eq!(received.map(|batch| (batch.rows, batch.tags)), Ok((batch.rows, batch.tags)));
    }
}

#[test]
fn a_frame_leaves_out_the_values_of_other_rows() {
    let long = "x".repeat(300_000);
    let words: ArrayRef = Arc::new(DictionaryArray::<Int32Type>::from_iter([&*long, "red"]));
    let texts: ArrayRef = Arc::new(StringViewArray::from(vec![&*long, "too long to lie in its view"]));
    let nested: ArrayRef = Arc::new(StructArray::try_from(vec![("texts", texts)]).unwrap());
    let rows = RecordBatch::try_from_iter([("words", words), ("nested", nested)]).unwrap().slice(1, 1);
    let (shuffle, batch) = (shuffle_of(&rows, Vec::new()), Batch { rows: rows.clone(), tags: vec![tag(0, 0)] });
    let (_, frame) = send(&shuffle, 0, 1, vec![Message::Rows(batch)]).remove(0);
    assert!(frame.len() < 4096, "{} bytes", frame.len());
    assert_eq!(receiver(&shuffle).unpack(&frame).unwrap().unwrap().rows.columns(), rows.columns());
}

#[test]
fn the_watermark_is_the_slowest_active_senders_and_a_zombie_cannot_call_its_share_idle() {
    let shuffle = shuffle_of(&numbered([].into_iter()).rows, vec![0]);
    let mut receiver = receiver(&shuffle);
    let mut hear = |share, generation, time, idle| {
        let frames = send(&shuffle, share, generation, vec![Message::Watermark(Mark { time, idle })]);
        assert_eq!(frames.iter().map(|(share, _)| *share).collect::<Vec<_>>(), [0, 1]);
        assert!(receiver.unpack(&frames[0].1).unwrap().is_none());
        receiver = restarted(&receiver, &shuffle);
        receiver.watermark().time
    };
    assert_eq!(hear(0, 1, 50, false), crate::time::NO_WATERMARK);
    assert_eq!(hear(1, 1, 20, false), 20);
    assert_eq!(hear(1, 2, 10, false), 20);
    assert_eq!(hear(1, 1, 30, true), 30);
    assert_eq!(hear(1, 2, 30, true), 50);
}

#[test]
fn a_message_that_is_no_whole_frame_is_refused() {
    let batch = numbered([(0, 0)].into_iter());
    let shuffle = shuffle_of(&batch.rows, Vec::new());
    let (_, frame) = send(&shuffle, 0, 1, vec![Message::Rows(batch)]).remove(0);
    for length in 0..frame.len() - 1 {
        assert!(receiver(&shuffle).unpack(&frame[..length]).is_err(), "{length} bytes");
    }
    assert!(receiver(&shuffle).unpack(br#"{"user": "ann"}"#).is_err());
}
