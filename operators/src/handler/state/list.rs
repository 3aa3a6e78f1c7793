//! A list for each key.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::Int64Array;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swiftwater_engine::Result;
use swiftwater_engine::state::StateTable;

use super::{Contents, StateVariable};
use crate::typed::column_of;

/// A list for each key, oldest first. With a TTL, its elements expire one by one.
pub type ListState<T> = StateVariable<List<T>>;

/// Each element with the time when it was written. The times never fall.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct List<T>(VecDeque<(i64, T)>);

pub enum Undo<T> {
    Pop,
    Insert(usize, (i64, T)),
    Restore(List<T>),
}

impl<T: Serialize + DeserializeOwned + Send + 'static> ListState<T> {
    pub fn len(&self) -> usize {
        self.contents().0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        self.contents().0.iter().map(|(_, element)| element)
    }

    pub fn first(&self) -> Option<&T> {
        self.iter().next()
    }

    pub fn last(&self) -> Option<&T> {
        self.iter().next_back()
    }

    pub fn push(&mut self, element: T) {
        let now = self.now;
        let List(elements) = self.contents_mut();
        // The clock may have been set back.
        elements.push_back((elements.back().map_or(now, |(last, _)| now.max(*last)), element));
        self.undo.push(Undo::Pop);
    }

    pub fn extend(&mut self, elements: impl IntoIterator<Item = T>) {
        elements.into_iter().for_each(|element| self.push(element));
    }

    /// Removes elements from the front for as long as `is_old` holds. Its cost does not grow with what stays.
    pub fn remove_while(&mut self, mut is_old: impl FnMut(&T) -> bool) {
        while let Some(entry) = self.contents_mut().0.pop_front_if(|(_, element)| is_old(element)) {
            self.undo.push(Undo::Insert(0, entry));
        }
    }

    pub fn keep_last(&mut self, count: usize) {
        let mut excess = 0..self.len().saturating_sub(count);
        self.remove_while(|_| excess.next().is_some());
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        // Goes once round the ring, so that removing many elements moves the others only once.
        for _ in 0..self.len() {
            let Some(entry) = self.contents_mut().0.pop_front() else { break };
            if keep(&entry.1) {
                self.contents_mut().0.push_back(entry);
                kept += 1;
            } else {
                self.undo.push(Undo::Insert(kept, entry));
            }
        }
    }

    pub fn clear(&mut self) {
        let old = std::mem::take(self.contents_mut());
        self.undo.push(Undo::Restore(old));
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Contents for List<T> {
    const KIND: &'static str = "list";
    const ENTRY_BYTES: usize = size_of::<(i64, T)>();
    type Undo = Undo<T>;

    fn count(&self) -> usize {
        self.0.len()
    }

    fn written(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|(written, _)| *written)
    }

    fn show(all: &[&Self], table: StateTable) -> Result<StateTable> {
        let positions = Int64Array::from_iter_values(all.iter().flat_map(|list| 1..=list.0.len() as i64));
        let values = column_of(all.iter().flat_map(|list| &list.0).map(|(_, element)| element))?;
        Ok(table.with("position", Arc::new(positions)).with("value", values))
    }

    fn oldest(&self) -> Option<i64> {
        self.0.front().map(|(written, _)| *written)
    }

    fn expire(&mut self, time: i64) {
        while self.0.pop_front_if(|(written, _)| *written <= time).is_some() {}
        if self.0.capacity() > 4 * self.0.len() + 16 {
            self.0.shrink_to(2 * self.0.len());
        }
    }

    fn undo(&mut self, change: Undo<T>, _: bool) {
        match change {
            Undo::Pop => drop(self.0.pop_back()),
            Undo::Insert(place, entry) => self.0.insert(place, entry),
            Undo::Restore(old) => *self = old,
        }
    }
}
