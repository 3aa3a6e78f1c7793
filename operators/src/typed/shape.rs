//! Finds the column type of a Rust type, by deserializing one made-up value and noting what is asked for.
//!
//! serde_arrow has such a tracer, but it cannot see times, and gives up on any type that parses text. This one offers
//! each piece of text several samples, one a pass, and the first to be accepted tells the type.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

use super::timestamp::NEWTYPE_NAME;

/// Deeper than this, the type is taken to hold itself.
const DEEPEST: usize = 16;

/// The column of a type, and a made-up value of it.
///
/// The column is nullable if the type is an `Option`. Its type is `Null` if the type takes anything, as
/// `serde_json::Value` does. A tuple is a struct with fields named `0`, `1` and so on.
pub fn trace<T: DeserializeOwned>() -> Result<(Field, T), Error> {
    let mut probe = Probe::default();
    loop {
        probe.texts_seen = 0;
        match probe.child("", 0, std::marker::PhantomData) {
            Ok(traced) if probe.variant + 1 >= probe.most_variants => return Ok(traced),
            Ok(_) => probe.variant += 1,
            Err(_) if std::mem::take(&mut probe.has_new_sample) => {}
            Err(error) => return Err(error),
        }
    }
}

pub fn utc_micros() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn is_tuple(fields: &Fields) -> bool {
    fields.first().is_some_and(|field| field.name() == "0")
}

fn text_sample(number: usize) -> Option<(&'static str, DataType)> {
    let samples = [
        ("", DataType::Utf8),
        ("0", DataType::Utf8),
        ("1970-01-01T00:00:00Z", utc_micros()),
        ("1970-01-01T00:00:00", DataType::Timestamp(TimeUnit::Microsecond, None)),
        ("1970-01-01", DataType::Date32),
        ("00000000-0000-0000-0000-000000000000", DataType::Utf8),
        ("0.0.0.0", DataType::Utf8),
        ("scheme:path", DataType::Utf8),
    ];
    samples.into_iter().nth(number)
}

/// What is kept from pass to pass.
#[derive(Default)]
struct Probe {
    /// Which sample to offer to each piece of text, in the order in which they are asked for.
    samples: Vec<usize>,
    texts_seen: usize,
    has_new_sample: bool,
    /// Which variant every enum is given.
    variant: usize,
    most_variants: usize,
}

impl Probe {
    fn child<'de, S: DeserializeSeed<'de>>(
        &mut self,
        name: &str,
        depth: usize,
        seed: S,
    ) -> Result<(Field, S::Value), Error> {
        if depth > DEEPEST {
            return Err(Error::custom("it holds itself"));
        }
        let mut field = Field::new(name, DataType::Null, false);
        let value = seed.deserialize(Tracer { probe: self, field: &mut field, depth })?;
        Ok((field, value))
    }
}

struct Tracer<'a> {
    probe: &'a mut Probe,
    field: &'a mut Field,
    depth: usize,
}

impl Tracer<'_> {
    /// Lets `visit` take one child for each name, and makes the column's type from theirs.
    fn nested<T>(
        self,
        names: Vec<String>,
        visit: impl FnOnce(&mut Children) -> Result<T, Error>,
        make_type: impl FnOnce(Vec<Field>) -> DataType,
    ) -> Result<T, Error> {
        let mut children = Children { probe: self.probe, names, traced: Vec::new(), depth: self.depth + 1 };
        let value = visit(&mut children)?;
        if children.next_name().is_none() {
            self.field.set_data_type(make_type(children.traced));
        }
        Ok(value)
    }
}

macro_rules! scalars {
    ($($method:ident: $data_type:ident, $visit:ident($sample:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.field.set_data_type(DataType::$data_type);
            visitor.$visit($sample)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    scalars! {
        deserialize_bool: Boolean, visit_bool(true);
        deserialize_i8: Int8, visit_i8(1);
        deserialize_i16: Int16, visit_i16(1);
        deserialize_i32: Int32, visit_i32(1);
        deserialize_i64: Int64, visit_i64(1);
        deserialize_u8: UInt8, visit_u8(1);
        deserialize_u16: UInt16, visit_u16(1);
        deserialize_u32: UInt32, visit_u32(1);
        deserialize_u64: UInt64, visit_u64(1);
        deserialize_f32: Float32, visit_f32(1.0);
        deserialize_f64: Float64, visit_f64(1.0);
        deserialize_bytes: Binary, visit_bytes(&[]);
        deserialize_byte_buf: Binary, visit_bytes(&[]);
    }

    serde::forward_to_deserialize_any!(unit unit_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.field.set_nullable(true);
        visitor.visit_unit()
    }

    fn deserialize_char<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("no column holds a `char`"))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Probe { samples, texts_seen, has_new_sample, .. } = self.probe;
        samples.resize(samples.len().max(*texts_seen + 1), 0);
        let number = &mut samples[*texts_seen];
        *texts_seen += 1;
        let (text, data_type) =
            text_sample(*number).ok_or_else(|| Error::custom("it parses text of an unknown form"))?;
        self.field.set_data_type(data_type);
        visitor.visit_str(text).inspect_err(|_| (*number, *has_new_sample) = (*number + 1, true))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.field.set_nullable(true);
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        if name == NEWTYPE_NAME {
            self.field.set_data_type(utc_micros());
            return visitor.visit_i64(0);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let list = |mut item: Vec<Field>| DataType::List(Arc::new(item.remove(0)));
        self.nested(vec!["item".into()], |items| visitor.visit_seq(items), list)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        let names = (0..len).map(|position| position.to_string()).collect();
        self.nested(names, |items| visitor.visit_seq(items), |fields| DataType::Struct(fields.into()))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let map = |pair: Vec<Field>| DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false);
        self.nested(vec!["key".into(), "value".into()], |pair| visitor.visit_map(Entry(pair)), map)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Error> {
        let names = names.iter().map(ToString::to_string).collect();
        self.nested(names, |fields| visitor.visit_map(fields), |fields| DataType::Struct(fields.into()))
    }

    /// A column holds the name of a variant, so this fails for one with fields.
    fn deserialize_enum<V: Visitor<'de>>(self, name: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.field.set_data_type(DataType::Utf8);
        self.probe.most_variants = self.probe.most_variants.max(variants.len());
        let variant = variants.get(self.probe.variant).or(variants.last()).copied().unwrap_or_default();
        let value = visitor.visit_enum(StrDeserializer::<Error>::new(variant));
        value.map_err(|_| Error::custom(format!("the variant `{name}::{variant}` has fields")))
    }
}

/// The fields of a struct, the parts of a tuple, or a list's one item.
struct Children<'a> {
    probe: &'a mut Probe,
    names: Vec<String>,
    traced: Vec<Field>,
    depth: usize,
}

impl Children<'_> {
    fn next_name(&self) -> Option<&String> {
        self.names.get(self.traced.len())
    }
}

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(name) = self.next_name().cloned() else { return Ok(None) };
        let (field, value) = self.probe.child(&name, self.depth, seed)?;
        self.traced.push(field);
        Ok(Some(value))
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.next_name().map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        de::SeqAccess::next_element_seed(self, seed)?.ok_or_else(|| Error::custom("it asks for a value with no key"))
    }
}

/// A map's one entry, whose key is traced too.
struct Entry<'a, 'p>(&'a mut Children<'p>);

impl<'de> de::MapAccess<'de> for Entry<'_, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self.0, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.0.next_value_seed(seed)
    }
}
