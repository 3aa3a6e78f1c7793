//! How the registry's wire format says which of a file's messages follows: by its place at each level of nesting.

use prost_reflect::{FileDescriptor, MessageDescriptor};
use smallvec::SmallVec;

use crate::formats::Malformed;
use crate::formats::ddl::MAX_DEPTH;
use crate::formats::wire::{Cursor, write_zigzag};

pub(super) type Indexes = SmallVec<[i64; 4]>;

pub(super) fn read(bytes: &mut Cursor) -> Result<Indexes, Malformed> {
    match bytes.zigzag()? {
        0 => Ok(Indexes::from_elem(0, 1)),
        count if (1..=MAX_DEPTH as i64).contains(&count) => (0..count).map(|_| bytes.zigzag()).collect(),
        _ => Err(Malformed::new("the schema's id is not followed by the indexes of a message")),
    }
}

/// Those of the first message are a single zero.
pub(super) fn write(message: &MessageDescriptor) -> Vec<u8> {
    let file = message.parent_file();
    let index = |message: MessageDescriptor| {
        let siblings = within(&file, message.parent_message().as_ref());
        siblings.iter().take_while(|sibling| **sibling != message).count() as i64
    };
    let outwards = std::iter::successors(Some(message.clone()), MessageDescriptor::parent_message);
    let mut numbers = Vec::from_iter(outwards.map(index));
    if numbers != [0] {
        numbers.push(numbers.len() as i64);
    }
    let mut bytes = Vec::new();
    numbers.into_iter().rev().for_each(|number| write_zigzag(number, &mut bytes));
    bytes
}

pub(super) fn message_at(file: &FileDescriptor, indexes: &[i64]) -> Option<MessageDescriptor> {
    let mut message = None;
    for &index in indexes {
        message = Some(within(file, message.as_ref()).into_iter().nth(index as usize)?);
    }
    message
}

/// Only messages that stand in the file's text count, and so not the one that is made for a `map` field.
fn within(file: &FileDescriptor, outer: Option<&MessageDescriptor>) -> Vec<MessageDescriptor> {
    let Some(outer) = outer else { return file.messages().collect() };
    let places = || file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    outer.child_messages().filter(|inner| places().any(|place| place.path == inner.path())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::protobuf::files::compile;
    use crate::formats::registry::{Document, SchemaText};

    #[test]
    fn a_maps_entry_counts_only_where_it_is_spelled_out() {
        let spelled =
            "repeated MEntry m = 1; message MEntry { option map_entry = true; int32 key = 1; int32 value = 2; }";
        for (map, expected) in [("map<int32, int32> m = 1;", [4, 2, 2]), (spelled, [4, 2, 4])] {
            let text =
                format!(r#"syntax = "proto3"; message F {{}} message O {{ {map} message A {{}} message B {{}} }}"#);
            let documents = vec![Document { name: "(schema)".into(), text, references: Vec::new() }];
            let file = compile(&SchemaText { language: "PROTOBUF".into(), documents }).unwrap();
            for (name, bytes) in [("F", &[0][..]), ("O", &[2, 2][..]), ("O.B", &expected[..])] {
                let message = message_at(&file, &read(&mut Cursor(bytes)).unwrap()).unwrap();
                assert_eq!((message.full_name(), &write(&message)[..]), (name, bytes));
            }
        }
    }
}
