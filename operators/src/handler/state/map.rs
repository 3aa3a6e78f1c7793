//! A map for each key.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use swiftwater_engine::Result;
use swiftwater_engine::state::StateTable;

use super::{Contents, StateVariable};
use crate::typed::column_of;

/// A map for each key, in the order of its own keys. With a TTL, its entries expire one by one.
pub type MapState<K, V> = StateVariable<Map<K, V>>;

pub struct Map<K, V> {
    entries: BTreeMap<K, Entry<V>>,
    /// With a TTL: every key, by the time under which it is filed.
    by_age: BTreeSet<(i64, K)>,
}

pub struct Entry<V> {
    value: V,
    written: i64,
    /// No later than `written`. Writing again leaves it alone, and the entry is filed anew when that time expires.
    filed: i64,
}

pub enum Undo<K, V> {
    Put(K, Option<Entry<V>>),
    Restore(Map<K, V>),
}

impl<K, V> MapState<K, V>
where
    K: Ord + Clone + Serialize + DeserializeOwned + Send + 'static,
    V: Serialize + DeserializeOwned + Send + 'static,
{
    pub fn len(&self) -> usize {
        self.contents().entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.contents().entries.get(key).map(|entry| &entry.value)
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> + ExactSizeIterator {
        self.contents().entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> + ExactSizeIterator {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + ExactSizeIterator {
        self.iter().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let (now, has_ttl) = (self.now, self.ttl.is_some());
        let map = self.contents_mut();
        let old = match map.entries.get_mut(&key) {
            Some(entry) if entry.filed <= now => {
                Some(std::mem::replace(entry, Entry { value, written: now, filed: entry.filed }))
            }
            _ => map.put(key.clone(), Some(Entry { value, written: now, filed: now }), has_ttl),
        };
        self.undo.push(Undo::Put(key, old));
    }

    /// Changes a clone of the entry's value, or the default if there is none, and stores the result.
    pub fn update(&mut self, key: K, change: impl FnOnce(&mut V))
    where
        V: Clone + Default,
    {
        let mut value = self.get(&key).cloned().unwrap_or_default();
        change(&mut value);
        self.insert(key, value);
    }

    /// Says whether there was such an entry.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        let map = self.contents_mut();
        let Some((key, entry)) = map.entries.remove_entry(key) else { return false };
        let filing = (entry.filed, key);
        map.by_age.remove(&filing);
        self.undo.push(Undo::Put(filing.1, Some(entry)));
        true
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        let unwanted: Vec<K> =
            self.iter().filter(|(key, value)| !keep(key, value)).map(|(key, _)| key.clone()).collect();
        for key in unwanted {
            self.remove(&key);
        }
    }

    pub fn clear(&mut self) {
        let old = std::mem::take(self.contents_mut());
        self.undo.push(Undo::Restore(old));
    }
}

impl<K: Ord + Clone, V> Map<K, V> {
    /// Replaces or removes an entry, and returns the old one.
    fn put(&mut self, key: K, new: Option<Entry<V>>, has_ttl: bool) -> Option<Entry<V>> {
        let old = self.entries.remove(&key);
        if has_ttl && let Some(old) = &old {
            self.by_age.remove(&(old.filed, key.clone()));
        }
        if let Some(new) = new {
            self.by_age.extend(has_ttl.then(|| (new.filed, key.clone())));
            self.entries.insert(key, new);
        }
        old
    }
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), by_age: BTreeSet::new() }
    }
}

impl<K, V> Contents for Map<K, V>
where
    K: Ord + Clone + Serialize + DeserializeOwned + Send + 'static,
    V: Serialize + DeserializeOwned + Send + 'static,
{
    const KIND: &'static str = "map";
    const ENTRY_BYTES: usize = size_of::<(K, Entry<V>)>();
    type Undo = Undo<K, V>;

    fn count(&self) -> usize {
        self.entries.len()
    }

    fn written(&self) -> impl Iterator<Item = i64> {
        self.entries.values().map(|entry| entry.written)
    }

    fn show(all: &[&Self], table: StateTable) -> Result<StateTable> {
        let entries = || all.iter().flat_map(|map| &map.entries);
        let keys = column_of(entries().map(|(key, _)| key))?;
        Ok(table.with("map_key", keys).with("value", column_of(entries().map(|(_, entry)| &entry.value))?))
    }

    fn oldest(&self) -> Option<i64> {
        self.by_age.first().map(|(filed, _)| *filed)
    }

    fn prepare_to_expire(&mut self) {
        self.by_age = self.entries.iter().map(|(key, entry)| (entry.filed, key.clone())).collect();
    }

    fn expire(&mut self, time: i64) {
        while self.oldest().is_some_and(|filed| filed <= time)
            && let Some((_, key)) = self.by_age.pop_first()
        {
            match self.entries.get_mut(&key) {
                Some(entry) if entry.written > time => {
                    entry.filed = entry.written;
                    self.by_age.insert((entry.filed, key));
                }
                _ => drop(self.entries.remove(&key)),
            }
        }
    }

    fn undo(&mut self, change: Undo<K, V>, has_ttl: bool) {
        match change {
            Undo::Put(key, old) => drop(self.put(key, old, has_ttl)),
            Undo::Restore(old) => *self = old,
        }
    }
}

/// Saved as a list of `[written, key, value]`, so that a key may be a struct and gain fields.
impl<K: Serialize, V: Serialize> Serialize for Map<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.entries.iter().map(|(key, entry)| (entry.written, key, &entry.value)))
    }
}

impl<'de, K: Ord + Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Map<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Vec::<(i64, K, V)>::deserialize(deserializer)?;
        let entries = saved.into_iter().map(|(written, key, value)| (key, Entry { value, written, filed: written }));
        Ok(Self { entries: entries.collect(), by_age: BTreeSet::new() })
    }
}
