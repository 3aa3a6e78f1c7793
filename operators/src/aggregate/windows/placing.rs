//! Finds the panes that a row belongs in. It opens, stretches and merges them, and leaves adding the row for later.

use swiftwater_engine::Result;
use swiftwater_engine::state::Slot;

use super::panes::{Pane, Panes};
use super::shape::Grid;

/// One row of a batch in one pane.
pub struct Placed {
    pub row: u32,
    pub pane: Pane,
    /// The row is not added to this pane: it replaced the pane with a longer one.
    pub is_superseded: bool,
}

/// A row that is on time.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub row: u32,
    pub slot: Slot,
    pub time: i64,
}

impl Panes {
    #[inline]
    pub fn place_on_grid(&mut self, row: Arrival, grid: Grid, watermark: i64, placed: &mut Vec<Placed>) -> Result<()> {
        let mut next = None;
        for start in grid.open_starts(row.time, watermark) {
            let panes = self.of(row.slot);
            let index = next.unwrap_or_else(|| panes.partition_point(|pane| pane.start < start));
            let pane = match panes.get(index) {
                Some(&pane) if pane.start == start => pane,
                _ => {
                    let pane = Pane { start, end: grid.end(start), cell: self.make_cell()? };
                    self.insert(row.slot, index, pane);
                    pane
                }
            };
            placed.push(Placed { row: row.row, pane, is_superseded: false });
            next = Some(index + 1);
        }
        Ok(())
    }

    /// Whether the row would join several sessions into one.
    pub fn would_merge(&self, row: Arrival, gap: i64) -> bool {
        self.touched_by(row, gap).len() > 1
    }

    /// Sessions are merged into a new cell, which leaves them whole in case the row is rejected.
    pub fn place_in_session(
        &mut self,
        row: Arrival,
        gap: i64,
        note_superseded: bool,
        placed: &mut Vec<Placed>,
    ) -> Result<()> {
        let touched = self.touched_by(row, gap);
        let (start, end) = (self.of(row.slot)[touched.clone()].iter())
            .fold((row.time, row.time.saturating_add(gap)), |(start, end), old| {
                (old.start.min(start), old.end.max(end))
            });
        let cell = if touched.len() == 1 { self.of(row.slot)[touched.start].cell } else { self.make_cell()? };
        let pane = Pane { start, end, cell };
        if self.of(row.slot)[touched.clone()] != [pane] {
            for _ in touched.clone() {
                let old = self.remove(row.slot, touched.start);
                if old.cell != cell {
                    self.columns.merge(cell, old.cell)?;
                    self.retire_cell(old.cell);
                }
                placed.extend(note_superseded.then_some(Placed { row: row.row, pane: old, is_superseded: true }));
            }
            self.insert(row.slot, touched.start, pane);
        }
        placed.push(Placed { row: row.row, pane, is_superseded: false });
        Ok(())
    }

    fn touched_by(&self, row: Arrival, gap: i64) -> std::ops::Range<usize> {
        let (panes, end) = (self.of(row.slot), row.time.saturating_add(gap));
        panes.partition_point(|pane| pane.end < row.time)..panes.partition_point(|pane| pane.start <= end)
    }
}
