//! Keys back into columns, for rows that no input row carries: a closed window's, a timer's.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryArray, BooleanArray, ListArray, NullArray, StructArray, make_array};
use arrow::buffer::{BooleanBuffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::Keys;
use crate::varint::take_length;
use crate::{Error, Result};

impl Keys {
    /// The reverse of [`Keys::encode`] on columns of these types.
    pub fn decode<'a>(types: &[DataType], keys: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
        let mut columns: Vec<_> = types.iter().map(Column::new).collect();
        for mut key in keys {
            let whole = columns.iter_mut().try_for_each(|column| column.read(&mut key)).is_some() && key.is_empty();
            if !whole {
                return Err(Error::checkpoint("a saved key does not have the types of the flow's keys"));
            }
        }
        columns.into_iter().zip(types).map(|(column, data_type)| column.finish(data_type)).collect()
    }
}

struct Column {
    valid: Vec<bool>,
    layout: Layout,
}

enum Layout {
    Fixed { width: usize, bytes: MutableBuffer },
    Sized { lengths: Vec<usize>, bytes: Vec<u8> },
    Struct(Vec<Column>),
    List { lengths: Vec<usize>, items: Box<Column> },
}

impl Column {
    fn new(data_type: &DataType) -> Self {
        let layout = match (data_type, data_type.primitive_width()) {
            (DataType::Dictionary(_, values), _) => return Self::new(values),
            (DataType::Struct(fields), _) => {
                Layout::Struct(fields.iter().map(|field| Self::new(field.data_type())).collect())
            }
            (DataType::List(item), _) => {
                Layout::List { lengths: Vec::new(), items: Box::new(Self::new(item.data_type())) }
            }
            (DataType::Boolean, _) => Layout::Fixed { width: 1, bytes: MutableBuffer::new(0) },
            (_, Some(width)) => Layout::Fixed { width, bytes: MutableBuffer::new(0) },
            (_, None) => Layout::Sized { lengths: Vec::new(), bytes: Vec::new() },
        };
        Self { valid: Vec::new(), layout }
    }

    fn read(&mut self, key: &mut &[u8]) -> Option<()> {
        if *key.split_off_first()? == 0 {
            self.push_null();
            return Some(());
        }
        self.valid.push(true);
        match &mut self.layout {
            Layout::Fixed { width, bytes } => bytes.extend_from_slice(key.split_off(..*width)?),
            Layout::Sized { lengths, bytes } => {
                let length = *lengths.push_mut(take_length(key)?);
                bytes.extend(key.split_off(..length)?);
            }
            Layout::Struct(fields) => fields.iter_mut().try_for_each(|field| field.read(key))?,
            Layout::List { lengths, items } => {
                (0..*lengths.push_mut(take_length(key)?)).try_for_each(|_| items.read(key))?
            }
        }
        Some(())
    }

    fn push_null(&mut self) {
        self.valid.push(false);
        match &mut self.layout {
            Layout::Fixed { width, bytes } => bytes.extend_zeros(*width),
            Layout::Sized { lengths, .. } | Layout::List { lengths, .. } => lengths.push(0),
            Layout::Struct(fields) => fields.iter_mut().for_each(Self::push_null),
        }
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let rows = self.valid.len();
        if let DataType::Dictionary(_, values) = data_type {
            return Ok(cast(&self.finish(values)?, data_type)?);
        }
        let nulls = Some(NullBuffer::from(self.valid)).filter(|nulls| nulls.null_count() > 0);
        Ok(match (self.layout, data_type) {
            (_, DataType::Null) => Arc::new(NullArray::new(rows)),
            (Layout::Fixed { bytes, .. }, DataType::Boolean) => {
                Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(rows, |row| bytes[row] != 0), nulls))
            }
            (Layout::Fixed { bytes, .. }, _) => make_array(
                ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes.into()).nulls(nulls).build()?,
            ),
            (Layout::Sized { lengths, bytes }, _) => {
                cast(&BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), nulls)?, data_type)?
            }
            (Layout::Struct(columns), DataType::Struct(fields)) => {
                let columns = columns.into_iter().zip(fields).map(|(column, field)| column.finish(field.data_type()));
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns.collect::<Result<_>>()?,
                    nulls,
                    rows,
                )?)
            }
            (Layout::List { lengths, items }, DataType::List(item)) => {
                let (offsets, items) = (OffsetBuffer::from_lengths(lengths), items.finish(item.data_type())?);
                Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls)?)
            }
            _ => unreachable!("the layout was chosen by the type"),
        })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, DictionaryArray, StringArray, TimestampMicrosecondArray};
    use arrow::datatypes::{Field, Int32Type};

    use super::*;

    #[test]
    fn every_kind_of_column_comes_back_as_it_was() {
        let text: ArrayRef = Arc::new(StringArray::from(vec![Some("ann"), None, Some("")]));
        let fields = vec![Field::new("name", DataType::Utf8, true)];
        let columns: Vec<ArrayRef> = vec![
            text.clone(),
            Arc::new(NullArray::new(3)),
            Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])),
            Arc::new(TimestampMicrosecondArray::from(vec![None, Some(-1), Some(7)]).with_timezone("UTC")),
            Arc::new(Decimal128Array::from(vec![Some(1), None, Some(-5)])),
            Arc::new(StructArray::new(fields.into(), vec![text], Some(vec![true, true, false].into()))),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
                Some(vec![Some(1), None]),
                None,
                Some(vec![]),
            ])),
            Arc::new(DictionaryArray::<Int32Type>::from_iter([Some("a"), None, Some("a")])),
        ];
        let types: Vec<_> = columns.iter().map(|column| column.data_type().clone()).collect();
        let keys = Keys::encode(&columns, 3).unwrap();
        assert_eq!(Keys::decode(&types, keys.iter().map(|(key, _)| key)).unwrap(), columns);
        assert!(Keys::decode(&types[..2], [keys.get(0)]).is_err());
    }
}
