//! The columns of a message.

use arrow::datatypes::{DataType, Field, Fields};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use swiftwater_engine::Result;

use super::leaf::Leaf;
use crate::formats::binary::Allowance;
use crate::formats::columns::map_type;

pub(super) fn fields_of(message: &MessageDescriptor) -> Result<Fields> {
    Walk { outer: Vec::new(), allowance: Allowance::default() }.fields(message)
}

struct Walk {
    outer: Vec<MessageDescriptor>,
    allowance: Allowance,
}

impl Walk {
    fn fields(&mut self, message: &MessageDescriptor) -> Result<Fields> {
        self.outer.push(message.clone());
        let fields =
            message.fields().map(|field| Ok(Field::new(field.name(), self.data_type(&field)?, true))).collect();
        self.outer.pop();
        fields
    }

    /// A message within itself keeps its bytes, since no column could be as deep as its values.
    fn data_type(&mut self, field: &FieldDescriptor) -> Result<DataType> {
        self.allowance.spend(self.outer.len())?;
        let single = match (Leaf::of(&field.kind()), field.kind()) {
            (Some(leaf), _) => leaf.data_type(),
            (_, Kind::Message(entry)) if field.is_map() => {
                let key = self.data_type(&entry.map_entry_key_field())?;
                map_type(key, self.data_type(&entry.map_entry_value_field())?)
            }
            (_, Kind::Message(message)) if !self.outer.contains(&message) => DataType::Struct(self.fields(&message)?),
            _ => DataType::Binary,
        };
        Ok(if field.is_list() { DataType::new_list(single, true) } else { single })
    }
}
