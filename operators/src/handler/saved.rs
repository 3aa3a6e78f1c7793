//! State as MessagePack, and the proof that today's types can carry what was saved.
//!
//! Structs are saved with their field names, so a new field finds its default. But serde also skips fields that it
//! does not know, and converts some types, without a word. So whatever is loaded is written out again, and all that
//! was saved must be found in the result.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeOwned, Deserializer};
use serde::{Deserialize, Serialize};
use swiftwater_engine::{Error, Result};

pub fn write(value: &impl Serialize, out: &mut Vec<u8>) -> Result<()> {
    let mut serializer = rmp_serde::Serializer::new(out).with_struct_map().with_human_readable();
    value.serialize(&mut serializer).map_err(Error::invalid)
}

/// Takes one value off the front of `bytes`.
pub fn read<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    T::deserialize(&mut rmp_serde::Deserializer::new(bytes).with_human_readable()).map_err(Error::checkpoint)
}

/// Takes one value off the front of `bytes`, unread.
pub fn split_off<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let all = *bytes;
    read::<de::IgnoredAny>(bytes)?;
    Ok(&all[..all.len() - bytes.len()])
}

/// Something saved that did not come back. The path is the variable's name and those of fields, joined by dots.
#[derive(Debug, PartialEq)]
pub enum Loss {
    Field(String),
    Changed { path: String, was: &'static str, is: &'static str },
}

/// Compares a variable as it was saved and as it would be saved now.
pub fn find_loss(name: &str, mut saved: &[u8], mut again: &[u8], dropped: &[&str]) -> Result<Option<Loss>> {
    Ok(read::<Tree>(&mut saved)?.loss_in(&read(&mut again)?, name, dropped))
}

/// Any MessagePack value.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tree {
    Nil,
    Flag(bool),
    Integer(i128),
    FloatBits(u64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Tree>),
    Map(BTreeMap<Tree, Tree>),
}

impl Tree {
    fn loss_in(&self, again: &Tree, path: &str, dropped: &[&str]) -> Option<Loss> {
        match (self, again) {
            _ if self == again => None,
            (Tree::Integer(whole), Tree::FloatBits(bits)) if f64::from_bits(*bits) as i128 == *whole => None,
            (Tree::Map(saved), Tree::Map(again)) => saved.iter().find_map(|(key, value)| {
                let path = if let Tree::Text(field) = key { format!("{path}.{field}") } else { path.to_owned() };
                match again.get(key) {
                    Some(found) => value.loss_in(found, &path, dropped),
                    None => (!dropped.contains(&&*path)).then_some(Loss::Field(path)),
                }
            }),
            (Tree::List(saved), Tree::List(again)) if saved.len() == again.len() => {
                let compare = |saved: &[&Tree], again: &[&Tree]| {
                    saved.iter().zip(again).find_map(|(saved, again)| saved.loss_in(again, path, dropped))
                };
                let (mut saved, mut again) = (Vec::from_iter(saved), Vec::from_iter(again));
                let loss = compare(&saved, &again)?;
                // A hash set comes back in another order.
                saved.sort();
                again.sort();
                compare(&saved, &again).and(Some(loss))
            }
            _ => Some(Loss::Changed { path: path.to_owned(), was: self.kind(), is: again.kind() }),
        }
    }

    fn kind(&self) -> &'static str {
        match self {
            Tree::Nil => "nothing",
            Tree::Flag(_) => "a boolean",
            Tree::Integer(_) => "an integer",
            Tree::FloatBits(_) => "a float",
            Tree::Text(_) => "text",
            Tree::Bytes(_) => "bytes",
            Tree::List(_) => "a list",
            Tree::Map(_) => "a struct or map",
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> de::Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("saved state")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Nil)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Tree, E> {
        Ok(Tree::Flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Tree, E> {
        Ok(Tree::Integer(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Tree, E> {
        Ok(Tree::Integer(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Tree, E> {
        Ok(Tree::FloatBits(number.to_bits()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::Text(text.to_owned()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Tree, E> {
        Ok(Tree::Bytes(bytes.to_vec()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Tree, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Tree::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Tree, A::Error> {
        BTreeMap::deserialize(de::value::MapAccessDeserializer::new(entries)).map(Tree::Map)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap, HashSet};

    use super::*;
    use crate::typed::Timestamp;

    fn loss<New: Serialize + DeserializeOwned>(old: impl Serialize) -> Option<Loss> {
        let (mut saved, mut again) = (Vec::new(), Vec::new());
        write(&old, &mut saved).unwrap();
        write(&read::<New>(&mut &saved[..]).unwrap(), &mut again).unwrap();
        find_loss("v", &saved, &again, &[]).unwrap()
    }

    #[test]
    fn changes_that_keep_every_value_are_allowed() {
        assert_eq!(loss::<i64>(7_u8), None);
        assert_eq!(loss::<f64>(7), None);
        assert_eq!(loss::<f64>(0.1_f32), None);
        assert_eq!(loss::<f64>(f64::NAN), None);
        assert_eq!(loss::<Option<String>>("a"), None);
        assert_eq!(loss::<HashSet<i32>>(Vec::from_iter(0..50)), None);
        assert_eq!(loss::<HashMap<i32, i32>>(BTreeMap::from_iter((0..50).zip(1..))), None);
        assert_eq!(loss::<chrono::DateTime<chrono::Utc>>(Timestamp::from_millis(1500)), None);
    }

    #[test]
    fn changes_that_serde_would_let_through_with_another_value_are_found() {
        let changed = |was, is| Some(Loss::Changed { path: "v".into(), was, is });
        assert_eq!(loss::<f32>(0.1_f64), changed("a float", "a float"));
        assert_eq!(loss::<f64>(i64::MAX - 1), changed("an integer", "a float"));
        assert_eq!(loss::<Timestamp>(1500), changed("an integer", "text"));
        assert_eq!(loss::<BTreeSet<i32>>([1, 1]), changed("a list", "a list"));
    }
}
