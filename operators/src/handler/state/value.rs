//! One value for each key.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swiftwater_engine::Result;
use swiftwater_engine::state::StateTable;

use super::{Contents, StateVariable};
use crate::typed::column_of;

/// One value for each key, or none.
pub type ValueState<T> = StateVariable<Value<T>>;

/// With the time when it was written.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Value<T>(Option<(i64, T)>);

impl<T: Serialize + DeserializeOwned + Send + 'static> ValueState<T> {
    pub fn get(&self) -> Option<&T> {
        self.contents().0.as_ref().map(|(_, value)| value)
    }

    pub fn set(&mut self, value: T) {
        self.replace(Some((self.now, value)));
    }

    /// Changes the value, or the default if there is none, and returns the result. The change is made to a clone,
    /// so that it can be undone: keep what grows in a list or a map.
    pub fn update(&mut self, change: impl FnOnce(&mut T)) -> &T
    where
        T: Clone + Default,
    {
        let (now, mut value) = (self.now, self.get().cloned().unwrap_or_default());
        change(&mut value);
        self.clear();
        &self.contents_mut().0.insert((now, value)).1
    }

    pub fn clear(&mut self) {
        self.replace(None);
    }

    fn replace(&mut self, new: Option<(i64, T)>) {
        let old = std::mem::replace(self.contents_mut(), Value(new));
        self.undo.push(old);
    }
}

impl<T> Default for Value<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Contents for Value<T> {
    const KIND: &'static str = "value";
    const ENTRY_BYTES: usize = 0;
    type Undo = Self;

    fn count(&self) -> usize {
        self.0.is_some().into()
    }

    fn written(&self) -> impl Iterator<Item = i64> {
        self.oldest().into_iter()
    }

    fn show(all: &[&Self], table: StateTable) -> Result<StateTable> {
        Ok(table.with("value", column_of(all.iter().flat_map(|held| &held.0).map(|(_, value)| value))?))
    }

    fn oldest(&self) -> Option<i64> {
        self.0.as_ref().map(|(written, _)| *written)
    }

    fn expire(&mut self, time: i64) {
        self.0.take_if(|(written, _)| *written <= time);
    }

    fn undo(&mut self, old: Self, _: bool) {
        *self = old;
    }
}
