use std::ops::{Index, IndexMut};

/// A key's place in an operator's columns of state. Slots are handed out from 0 upwards.
pub type Slot = u32;

const PAGE: usize = 4096;

/// A column of state. It grows a page at a time, so that no row waits while millions of values move.
#[derive(Debug)]
pub struct SlotVec<T> {
    pages: Vec<Vec<T>>,
}

impl<T> SlotVec<T> {
    pub fn push(&mut self, value: T) {
        match self.pages.last_mut() {
            Some(page) if page.len() < PAGE => page.push(value),
            _ => self.pages.push(vec![value]),
        }
    }

    pub fn len(&self) -> usize {
        self.pages.last().map_or(0, |last| (self.pages.len() - 1) * PAGE + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// The column's own memory, without what its values point to.
    pub fn bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }
}

impl<T> Default for SlotVec<T> {
    fn default() -> Self {
        Self { pages: Vec::new() }
    }
}

impl<T> Index<Slot> for SlotVec<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: Slot) -> &T {
        &self.pages[slot as usize / PAGE][slot as usize % PAGE]
    }
}

impl<T> IndexMut<Slot> for SlotVec<T> {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.pages[slot as usize / PAGE][slot as usize % PAGE]
    }
}
