//! A join of two streams whose rows match only if they are close in event time.
//!
//! Both sides come through one shuffle, as rows that hold one side's columns and NULL in the other's. A row is paired
//! at once with those that the other side [holds](held), and is then held itself until the watermark says that no
//! partner can still come. If it never had one and its side is kept, it comes out then, with NULLs.

mod held;

use std::sync::Arc;
use std::task::Context;

use arrow::array::{Array, AsArray, BooleanArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::physical_expr::PhysicalExpr;
use held::{Held, Row};
use swiftwater_engine::state::{KeyedState, Keys, Slot, State, StateTable};
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{
    Batch, FlowContext, Now, Operator, OperatorPlan, Output, Result, Standing, StateIdentity, Tag, Timed,
};

use crate::agenda::{VISITS_PER_STEP, standing};
use crate::event_time::{times, without_late};
use crate::isolate::isolate;
use crate::stateless::holds;
use crate::{MAX_OUTPUT_ROWS, Unwanted};

#[derive(Clone)]
pub struct StreamJoin {
    pub description: String,
    pub identity: StateIdentity,
    /// The columns by which rows were routed here.
    pub key: Vec<usize>,
    /// The column that says whether a row is of the right side.
    pub is_right: usize,
    pub time: usize,
    /// The left, then the right.
    pub sides: [StreamSide; 2],
    /// How many microseconds before the watermark an event time in a held row can be.
    pub lag: i64,
    /// What else a pair must meet.
    pub condition: Option<Arc<dyn PhysicalExpr>>,
    /// The left's columns, then the right's.
    pub schema: SchemaRef,
}

#[derive(Clone)]
pub struct StreamSide {
    /// Its columns in the input, and their types.
    pub columns: Vec<usize>,
    pub types: Vec<DataType>,
    /// How many microseconds later than one of its rows a partner can be. Negative if it must be earlier.
    pub reach: i64,
    pub keeps_unmatched: bool,
}

#[async_trait]
impl OperatorPlan for StreamJoin {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn state_identity(&self) -> Option<StateIdentity> {
        Some(self.identity.clone())
    }

    async fn open(&self, _flow: &FlowContext, count: usize) -> Result<Vec<Box<dyn Operator>>> {
        let held = || Held::new(self.sides.each_ref().map(|side| side.reach));
        let operator = || Joiner { plan: self.clone(), state: KeyedState::new(held()), watermark: NO_WATERMARK };
        Ok((0..count).map(|_| Box::new(operator()) as _).collect())
    }
}

struct Joiner {
    plan: StreamJoin,
    state: KeyedState<Held>,
    watermark: i64,
}

/// The left row and the right, and the tag of the one that came second.
type Pair = ([Arc<Row>; 2], Tag);

impl Operator for Joiner {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let Self { plan, state, watermark } = self;
        let batch = plan.without_nulls(without_late(batch, plan.time, *watermark, output)?, output)?;
        if batch.is_empty() {
            return Ok(());
        }
        isolate(&batch, output, &mut |part, output| {
            let (slots, held) = state.update(&Keys::of(part, &plan.key)?)?;
            let pairs = plan.hold_and_pair(part, &slots, held)?;
            let outcome = plan.emit_matches(&pairs, output);
            if outcome.is_err() {
                let (times, side_of) = (times(part, plan.time), plan.side_of(part));
                (0..part.len()).rev().for_each(|row| held.take_back(slots[row], side_of(row), times.value(row)));
            }
            Ok(outcome.into())
        })
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }

    fn tables(&mut self) -> Result<Vec<StateTable>> {
        let (held, mut names) =
            (self.state.values(), self.plan.schema.fields().iter().map(|field| field.name().clone()));
        let table = |(side, part): (usize, &str)| {
            let rows: Vec<_> = self.state.slots().flat_map(|slot| held.rows(slot, side)).collect();
            let columns = Keys::decode(&self.plan.sides[side].types, rows.iter().map(|row| &row.columns[..]))?;
            let columns = names.by_ref().take(columns.len()).zip(columns).collect();
            let matched = BooleanArray::from_iter(rows.iter().map(|row| Some(row.has_matched())));
            let table = StateTable { part: part.to_owned(), columns }.with("matched", Arc::new(matched));
            Ok(table.with_times("expires_at", rows.iter().map(|row| held.expiry(side, row))))
        };
        ["left", "right"].into_iter().enumerate().map(table).collect()
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        Some(self)
    }
}

impl StreamJoin {
    /// A row with NULL in its key or time can match nothing, so it is settled at once.
    fn without_nulls(&self, batch: Batch, output: &mut Output) -> Result<Batch> {
        let nulls = self.key.iter().chain([&self.time]).map(|&column| batch.rows.column(column).logical_nulls());
        let known = nulls.fold(None, |so_far, nulls| NullBuffer::union(so_far.as_ref(), nulls.as_ref()));
        let Some(known) = known.filter(|known| known.null_count() > 0) else { return Ok(batch) };
        let side_of = self.side_of(&batch);
        let kept = |row| known.is_null(row) && self.sides[side_of(row)].keeps_unmatched;
        let alone = Unwanted::Drop.remove(&batch, BooleanBuffer::collect_bool(batch.len(), kept))?;
        let columns = self.sides.iter().flat_map(|side| &side.columns).map(|&column| alone.rows.column(column).clone());
        let tags = alone.tags.iter().map(|&tag| Tag { watermark: NO_WATERMARK, ..tag });
        output.emit(Batch::new(self.schema.clone(), columns.collect(), tags.collect())?);
        Unwanted::Drop.remove(&batch, known.into_inner())
    }

    fn side_of<'a>(&self, batch: &'a Batch) -> impl Fn(usize) -> usize + use<'a> {
        let is_right = batch.rows.column(self.is_right).as_boolean();
        |row| is_right.value(row).into()
    }

    fn hold_and_pair(&self, batch: &Batch, slots: &[Slot], held: &mut Held) -> Result<Vec<Pair>> {
        let columns = [Keys::of(batch, &self.sides[0].columns)?, Keys::of(batch, &self.sides[1].columns)?];
        let (times, side_of, mut pairs) = (times(batch, self.time), self.side_of(batch), Vec::new());
        for (index, &slot) in slots.iter().enumerate() {
            // A pair holds an older row too, whose time this row's watermark says nothing of.
            let (side, tag) = (side_of(index), Tag { watermark: NO_WATERMARK, ..batch.tags[index] });
            let row = Row::new(times.value(index), columns[side].get(index), false);
            pairs.extend(held.partners(slot, side, row.time).map(|partner| {
                (if side == 0 { [row.clone(), partner.clone()] } else { [partner.clone(), row.clone()] }, tag)
            }));
            held.insert(slot, side, row);
        }
        Ok(pairs)
    }

    /// No row counts as matched unless the condition could be tested on every pair.
    fn emit_matches(&self, pairs: &[Pair], output: &mut Output) -> Result<()> {
        let mut matches = Vec::new();
        for pairs in pairs.chunks(MAX_OUTPUT_ROWS) {
            let decode = |side: usize| {
                Keys::decode(&self.sides[side].types, pairs.iter().map(|(rows, _)| &rows[side].columns[..]))
            };
            let tags = pairs.iter().map(|&(_, tag)| tag).collect();
            let batch = Batch::new(self.schema.clone(), [decode(0)?, decode(1)?].concat(), tags)?;
            let met = match &self.condition {
                Some(condition) => holds(&**condition, &batch.rows).map_err(|error| error.context("in a join"))?,
                None => BooleanBuffer::new_set(pairs.len()),
            };
            matches.extend(met.set_indices().map(|pair| &pairs[pair].0));
            output.emit(Unwanted::Drop.remove(&batch, met)?);
        }
        matches.into_iter().flatten().for_each(|row| row.note_match());
        Ok(())
    }

    fn unmatched(&self, side: usize, rows: &[Arc<Row>]) -> Result<Batch> {
        let mut halves = [
            Keys::decode(&self.sides[side].types, rows.iter().map(|row| &row.columns[..]))?,
            self.sides[1 - side].types.iter().map(|data_type| new_null_array(data_type, rows.len())).collect(),
        ];
        halves.rotate_left(side);
        Batch::new(self.schema.clone(), halves.concat(), vec![Tag::of_timer(0); rows.len()])
    }
}

impl Timed for Joiner {
    fn advance(&mut self, now: Now, _cx: &mut Context<'_>, output: &mut Output) -> Result<Standing> {
        self.watermark = now.watermark;
        let (mut visits, mut unmatched) = (0, [Vec::new(), Vec::new()]);
        while visits < VISITS_PER_STEP
            && let Some((_, slot)) = self.state.values_mut().agenda.take_due(now.watermark)
        {
            visits += 1;
            if let Some((_, side)) = self.state.values().next_expiry(slot).filter(|&(time, _)| time <= now.watermark) {
                let expired = self.state.change(slot)?.remove(slot, side, 0);
                unmatched[side]
                    .extend(expired.filter(|row| self.plan.sides[side].keeps_unmatched && !row.has_matched()));
            }
            match self.state.values().next_expiry(slot) {
                Some((time, _)) => self.state.values_mut().agenda.visit_by(slot, time),
                None => self.state.remove(slot)?,
            }
        }
        for (side, rows) in unmatched.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            output.emit(self.plan.unmatched(side, rows)?);
        }
        Ok(standing(visits, now.watermark.saturating_sub(self.plan.lag)))
    }
}
