//! `GROUP BY window(..)` and `session_window(..)`.
//!
//! Rows are shuffled by their other keys, once, however many windows they fall in. Each key keeps its open windows
//! as [`panes`]. A run of rows is first [placed](placing) in panes, and then goes through the same columns as in any
//! aggregate. When the watermark closes a pane, it is dropped, and so is a key with none left.

mod panes;
mod placing;
mod shape;

use std::task::Context;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use panes::{Pane, Panes};
use placing::{Arrival, Placed};
pub use shape::WindowShape;
use swiftwater_engine::state::{KeyedState, Keys, Slot, State, StateTable};
use swiftwater_engine::time::NO_WATERMARK;
use swiftwater_engine::{BadRow, Batch, Now, Operator, Output, Result, Standing, Tag, Timed};

use super::Aggregate;
use super::column::{Columns, Rows};
use crate::agenda::{VISITS_PER_STEP, standing};
use crate::event_time::{times, without_late_by, without_timeless};
use crate::functions::window_column;
use crate::isolate::Attempt;
use crate::{MAX_OUTPUT_ROWS, Unwanted};

#[derive(Clone)]
pub struct Windows {
    pub shape: WindowShape,
    /// The input column of event time.
    pub time: usize,
    pub emit: Emit,
    /// The types of the aggregate's key columns.
    pub key_types: Vec<DataType>,
    pub window_type: DataType,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Emit {
    /// Each window once, when it closes.
    Final,
    /// Each window that a row changes, at once. Says what becomes of the row of a session that has since grown.
    Updates(Unwanted),
}

pub struct WindowAggregator {
    plan: Plan,
    state: KeyedState<Panes>,
    watermark: i64,
}

struct Plan {
    aggregate: Aggregate,
    windows: Windows,
}

impl WindowAggregator {
    pub fn new(aggregate: Aggregate, windows: Windows) -> Self {
        let state = KeyedState::new(Panes::new(Columns::new(&aggregate.calls), windows.shape.linger()));
        Self { plan: Plan { aggregate, windows }, state, watermark: NO_WATERMARK }
    }

    fn emit_closed(&mut self, closed: &[(Slot, Pane)], output: &mut Output) -> Result<()> {
        let Plan { aggregate, windows } = &self.plan;
        let keys = Keys::decode(&windows.key_types, closed.iter().map(|&(slot, _)| self.state.key(slot)))?;
        let cells: Vec<_> = closed.iter().map(|(_, pane)| pane.cell).collect();
        let results = self.state.values_mut().columns.results(Rows::of(&cells))?;
        let window = self.plan.window_column(closed.iter().map(|(_, pane)| pane))?;
        let key = |column| aggregate.key.iter().position(|&key| key == column).map(|index| &keys[index]);
        output.emit(aggregate.assemble(key, &results, Some(&window), vec![Tag::of_timer(0); closed.len()])?);
        Ok(())
    }
}

impl Operator for WindowAggregator {
    fn process(&mut self, batch: Batch, output: &mut Output) -> Result<()> {
        let Windows { shape, time, .. } = self.plan.windows;
        let batch = without_timeless(batch, time, &mut output.late_rows)?;
        let batch = without_late_by(batch, time, self.watermark, output, |time, mark| shape.is_late(time, mark))?;
        let (slots, panes) = self.state.update(&self.plan.aggregate.keys(&batch)?)?;
        // A run that fails is undone and tried at half its length, until the bad row is alone.
        let (mut next, mut longest, mut placed) = (0, batch.len(), Vec::with_capacity(batch.len()));
        while next < batch.len() {
            let times = times(&batch, time).values();
            let rows = (next..batch.len().min(next + longest)).map(|row| Arrival {
                row: row as u32,
                slot: slots[row],
                time: times[row],
            });
            placed.clear();
            let (length, attempt) = match self.plan.place(rows, &batch.tags, self.watermark, panes, &mut placed) {
                Ok(length) => (length, self.plan.add(&batch, length, &placed, &mut panes.columns, output)?),
                Err(cause) => (1, Attempt::Failed(cause)),
            };
            match attempt {
                Attempt::Done => {
                    panes.commit()?;
                    (next, longest) = (next + length, batch.len().min(2 * longest));
                }
                Attempt::Failed(cause) => {
                    panes.undo()?;
                    longest = length.div_ceil(2);
                    if length == 1 {
                        output.reject(BadRow::in_batch(&batch, next, cause.message()));
                        next += 1;
                    }
                }
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }

    fn tables(&mut self) -> Result<Vec<StateTable>> {
        let open =
            self.state.slots().flat_map(|slot| self.state.values().of(slot).iter().map(move |&pane| (slot, pane)));
        let (owners, panes): (Vec<_>, Vec<_>) = open.unzip();
        let cells: Vec<_> = panes.iter().map(|pane| pane.cell).collect();
        let results = self.state.values_mut().columns.results(Rows::of(&cells))?;
        let table = StateTable::default()
            .with_times("window_start", panes.iter().map(|pane| pane.start))
            .with_times("window_end", panes.iter().map(|pane| pane.end));
        self.plan.aggregate.show(table, results, &self.state, &owners)
    }

    fn timed(&mut self) -> Option<&mut dyn Timed> {
        Some(self)
    }
}

impl Plan {
    /// Places a run of the rows, and says how many. Only a merge can fail, and it comes first in its run, since it
    /// reads what the rows before it have added.
    fn place(
        &self,
        rows: impl Iterator<Item = Arrival>,
        tags: &[Tag],
        watermark: i64,
        panes: &mut Panes,
        placed: &mut Vec<Placed>,
    ) -> Result<usize> {
        let note_superseded = self.deletes_sessions();
        let mut length = 0;
        for row in rows {
            match self.windows.shape {
                _ if placed.len() >= MAX_OUTPUT_ROWS => break,
                WindowShape::Fixed(grid) => {
                    panes.place_on_grid(row, grid, watermark.max(tags[row.row as usize].watermark), placed)?
                }
                WindowShape::Sessions { gap } if length > 0 && panes.would_merge(row, gap) => break,
                WindowShape::Sessions { gap } => panes.place_in_session(row, gap, note_superseded, placed)?,
            }
            length += 1;
        }
        Ok(length)
    }

    /// Adds a run of `length` rows to the panes where they were placed.
    fn add(
        &self,
        batch: &Batch,
        length: usize,
        placed: &[Placed],
        columns: &mut Columns,
        output: &mut Output,
    ) -> Result<Attempt> {
        let spread;
        let rows = if placed.len() == length && length == batch.len() {
            batch
        } else {
            spread = batch.take(&UInt32Array::from_iter_values(placed.iter().map(|placed| placed.row)))?;
            &spread
        };
        let cells: Vec<_> = placed.iter().map(|placed| placed.pane.cell).collect();
        let selected = self
            .deletes_sessions()
            .then(|| BooleanBuffer::collect_bool(placed.len(), |index| !placed[index].is_superseded));
        let wants_results = self.windows.emit != Emit::Final;
        let results = match columns.update(Rows { selected, wants_results, ..Rows::of(&cells) }, rows)? {
            Ok(results) => results,
            Err(cause) => return Ok(Attempt::Failed(cause)),
        };
        if wants_results {
            let window = self.window_column(placed.iter().map(|placed| &placed.pane))?;
            let tags = rows.tags.iter().zip(placed).map(|(&tag, placed)| Tag { deleted: placed.is_superseded, ..tag });
            let column = |column| rows.rows.columns().get(column);
            output.emit(self.aggregate.assemble(column, &results, Some(&window), tags.collect())?);
        }
        Ok(Attempt::Done)
    }

    fn deletes_sessions(&self) -> bool {
        self.windows.emit == Emit::Updates(Unwanted::Delete)
            && matches!(self.windows.shape, WindowShape::Sessions { .. })
    }

    fn window_column<'a>(&self, panes: impl Iterator<Item = &'a Pane>) -> Result<ArrayRef> {
        window_column(&self.windows.window_type, panes.map(|pane| (pane.start, pane.end)), None)
    }
}

impl Timed for WindowAggregator {
    fn advance(&mut self, now: Now, _cx: &mut Context<'_>, output: &mut Output) -> Result<Standing> {
        self.watermark = now.watermark;
        let (mut visits, mut closed, mut emptied) = (0, Vec::new(), Vec::new());
        // A visit closes one pane and books the next, so windows come out in the order of their ends.
        while visits < VISITS_PER_STEP
            && let Some((time, slot)) = self.state.values_mut().agenda.take_due(now.watermark)
        {
            visits += 1;
            let panes = self.state.values();
            if panes.of(slot).first().is_some_and(|&first| panes.closing_time(first) <= time) {
                let panes = self.state.change(slot)?;
                let pane = panes.remove(slot, 0);
                panes.retire_cell(pane.cell);
                closed.push((slot, pane));
            }
            let panes = self.state.values_mut();
            match panes.of(slot).first().map(|&first| panes.closing_time(first)) {
                Some(time) => panes.agenda.visit_by(slot, time),
                None => emptied.push(slot),
            }
        }
        if !closed.is_empty() && self.plan.windows.emit == Emit::Final {
            self.emit_closed(&closed, output)?;
        }
        self.state.values_mut().commit()?;
        emptied.into_iter().try_for_each(|slot| self.state.remove(slot))?;
        Ok(standing(visits, now.watermark.saturating_sub(self.plan.windows.shape.linger())))
    }
}
