//! The open windows of each key.
//!
//! A key's windows are its panes, in order of time. Each pane names a cell, which is a slot of the aggregate's columns.
//! A key is saved as the number of its panes, and then each one's start, end and columns.

use smallvec::SmallVec;
use swiftwater_engine::Result;
use swiftwater_engine::state::{Loaded, Slot, SlotVec, Values, Visit};

use crate::agenda::Agenda;
use crate::aggregate::column::Columns;
use crate::saved::{Saved, put_number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pane {
    pub start: i64,
    pub end: i64,
    pub cell: Slot,
}

pub struct Panes {
    pub columns: Columns,
    /// Visits a key no later than its first pane closes.
    pub agenda: Agenda,
    lists: SlotVec<SmallVec<[Pane; 1]>>,
    linger: i64,
    cells: Slot,
    free_cells: Vec<Slot>,
    /// What the columns take for a cell that holds nothing.
    empty_cell_bytes: usize,
    /// Since the last `commit` or `undo`, so that a rejected row opens and stretches nothing.
    edits: Vec<Edit>,
}

enum Edit {
    MadeCell(Slot),
    /// The cell is free once the edit is committed.
    RetiredCell(Slot),
    Inserted(Slot, usize),
    Removed(Slot, usize, Pane),
}

impl Panes {
    pub fn new(columns: Columns, linger: i64) -> Self {
        let (agenda, lists) = (Agenda::default(), SlotVec::default());
        Self {
            columns,
            agenda,
            lists,
            linger,
            cells: 0,
            free_cells: Vec::new(),
            empty_cell_bytes: 0,
            edits: Vec::new(),
        }
    }

    #[inline]
    pub fn of(&self, slot: Slot) -> &[Pane] {
        &self.lists[slot]
    }

    /// The watermark that closes the pane.
    pub fn closing_time(&self, pane: Pane) -> i64 {
        pane.end.saturating_add(self.linger)
    }

    pub fn make_cell(&mut self) -> Result<Slot> {
        let cell = self.free_cells.pop().unwrap_or(self.cells);
        if cell == self.cells {
            self.columns.push_empty()?;
            if cell == 0 {
                self.empty_cell_bytes = self.columns.bytes();
            }
            self.cells += 1;
        }
        self.edits.push(Edit::MadeCell(cell));
        Ok(cell)
    }

    pub fn retire_cell(&mut self, cell: Slot) {
        self.edits.push(Edit::RetiredCell(cell));
    }

    pub fn insert(&mut self, slot: Slot, index: usize, pane: Pane) {
        self.lists[slot].insert(index, pane);
        self.agenda.visit_by(slot, self.closing_time(pane));
        self.edits.push(Edit::Inserted(slot, index));
    }

    pub fn remove(&mut self, slot: Slot, index: usize) -> Pane {
        let pane = self.lists[slot].remove(index);
        self.edits.push(Edit::Removed(slot, index, pane));
        pane
    }

    pub fn commit(&mut self) -> Result<()> {
        while let Some(edit) = self.edits.pop() {
            if let Edit::RetiredCell(cell) = edit {
                self.free(cell)?;
            }
        }
        Ok(())
    }

    pub fn undo(&mut self) -> Result<()> {
        while let Some(edit) = self.edits.pop() {
            match edit {
                Edit::MadeCell(cell) => self.free(cell)?,
                Edit::RetiredCell(_) => {}
                Edit::Inserted(slot, index) => drop(self.lists[slot].remove(index)),
                Edit::Removed(slot, index, pane) => self.lists[slot].insert(index, pane),
            }
        }
        Ok(())
    }

    fn free(&mut self, cell: Slot) -> Result<()> {
        self.free_cells.push(cell);
        self.columns.clear(cell)
    }
}

impl Values for Panes {
    fn push_empty(&mut self) -> Result<()> {
        self.lists.push(SmallVec::new());
        Ok(())
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
        put_number(out, self.lists[slot].len());
        self.lists[slot].iter().try_for_each(|pane| {
            out.extend([pane.start, pane.end].map(i64::to_le_bytes).as_flattened());
            self.columns.save(pane.cell, out)
        })
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) -> Result<Loaded> {
        let mut saved = Saved::new(saved);
        for index in 0..saved.number()? {
            let pane = Pane { start: saved.time()?, end: saved.time()?, cell: self.make_cell()? };
            self.columns.load(pane.cell, &mut saved)?;
            self.insert(slot, index, pane);
        }
        if self.lists[slot].is_empty() {
            self.agenda.visit_by(slot, i64::MIN);
        }
        self.commit().and(saved.finish()).map(|()| Loaded::AsSaved)
    }

    fn bytes(&self) -> usize {
        let panes = self.cells as usize - self.free_cells.len();
        // Free cells do not count, since moving more keys to disk would only make more of them.
        let columns = self.columns.bytes().saturating_sub(self.free_cells.len() * self.empty_cell_bytes);
        self.lists.bytes() + panes * size_of::<Pane>() + columns + self.agenda.bytes()
    }

    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.agenda.cancel(slot);
        std::mem::take(&mut self.lists[slot]).into_iter().try_for_each(|pane| self.free(pane.cell))
    }

    fn next_visit(&self, slot: Slot) -> Visit {
        Visit::at_watermark(self.agenda.visit_of(slot))
    }
}
