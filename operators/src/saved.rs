//! The bytes in which operators save their state. Checkpoints hold them, so they must never change.
//!
//! | What | Bytes |
//! | --- | --- |
//! | A number | Seven bits a byte, lowest first; the top bit says that more follow |
//! | A fixed-width value | Little-endian |
//! | Bytes | Their number, then themselves |
//! | An array | Arrow's columnar format: length, offset, validity (empty if all are valid), buffers, children |

use std::cell::RefCell;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
pub use swiftwater_engine::varint::put_length as put_number;
use swiftwater_engine::{Error, Result, varint};

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// The type is not saved: the operator's identity names it.
pub fn put_array(out: &mut Vec<u8>, array: &ArrayData) {
    put_number(out, array.len());
    put_number(out, array.offset());
    put_bytes(out, array.nulls().map(|nulls| nulls.inner().sliced()).as_deref().unwrap_or_default());
    put_number(out, array.buffers().len());
    array.buffers().iter().for_each(|buffer| put_bytes(out, buffer));
    array.child_data().iter().for_each(|child| put_array(out, child));
}

/// What is left to read of a saved value.
pub struct Saved<'a>(&'a [u8]);

impl<'a> Saved<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(misfit()) }
    }

    pub fn number(&mut self) -> Result<usize> {
        varint::take_length(&mut self.0).ok_or_else(misfit)
    }

    pub fn native<N: ArrowNativeType>(&mut self) -> Result<N> {
        // Arrow reads a value only from an aligned buffer, and a new one would cost an allocation for each key.
        thread_local!(static ALIGNED: RefCell<MutableBuffer> = RefCell::default());
        let bytes = self.take(size_of::<N>())?;
        Ok(ALIGNED.with_borrow_mut(|aligned| {
            aligned.clear();
            aligned.extend_from_slice(bytes);
            aligned.typed_data()[0]
        }))
    }

    pub fn time(&mut self) -> Result<i64> {
        self.take(size_of::<i64>())?.try_into().map(i64::from_le_bytes).map_err(|_| misfit())
    }

    /// The end of a value that may or may not close with a time.
    pub fn last_time(mut self) -> Result<Option<i64>> {
        let time = if self.0.is_empty() { None } else { Some(self.time()?) };
        self.finish().map(|()| time)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.number()?;
        self.take(length)
    }

    pub fn array(&mut self, data_type: &DataType) -> Result<ArrayRef> {
        self.array_data(data_type).map(make_array)
    }

    fn array_data(&mut self, data_type: &DataType) -> Result<ArrayData> {
        let (length, offset, validity) = (self.number()?, self.number()?, self.bytes()?);
        let nulls = match validity.len() {
            0 => None,
            bytes if bytes < length.div_ceil(8) => return Err(misfit()),
            _ => Some(NullBuffer::new(BooleanBuffer::new(validity.into(), 0, length))),
        };
        let buffers = (0..self.number()?).map(|_| self.bytes().map(Buffer::from)).collect::<Result<_>>()?;
        let child_types = ArrayData::new_empty(data_type);
        let children =
            child_types.child_data().iter().map(|child| self.array_data(child.data_type())).collect::<Result<_>>()?;
        let array = ArrayData::builder(data_type.clone()).len(length).offset(offset).nulls(nulls);
        array.buffers(buffers).child_data(children).align_buffers(true).build().map_err(|_| misfit())
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(misfit)
    }
}

fn misfit() -> Error {
    Error::checkpoint("a saved value does not fit its operator")
}
