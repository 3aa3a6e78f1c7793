//! Which columns a Rust type can read.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use swiftwater_engine::{Error, Result};

use super::shape::{is_tuple, utc_micros};

/// The column among `have` for the field `want`, which is at `position` in `all_wanted`.
pub fn find(want: &Field, position: usize, all_wanted: &Fields, have: &Fields) -> Result<usize> {
    let by_position = (position < have.len()).then_some(position);
    let found = if is_tuple(all_wanted) { by_position } else { have.find(want.name()).map(|(index, _)| index) };
    found.ok_or_else(|| {
        let names: Vec<_> = have.iter().map(|field| format!("`{}`", field.name())).collect();
        Error::invalid(format!("there is no column for its field `{}`", want.name()))
            .with_help(format!("the columns are {}", names.join(", ")))
    })
}

/// The column `have`, with the type to which it must be cast so that a field of the [traced](super::shape) type
/// `want` can read it.
pub fn fit(want: &DataType, have: &Field) -> Result<FieldRef> {
    use DataType::*;
    let data_type = match (want, have.data_type()) {
        (_, Dictionary(_, values)) => return fit(want, &have.clone().with_data_type((**values).clone())),
        (_, Null) => want.clone(),
        (Null | Utf8, Timestamp(..)) => utc_micros(),
        (Timestamp(..), Timestamp(..)) => want.clone(),
        (Float32 | Float64, number) if number.is_numeric() && !number.is_floating() => Float64,
        (Null | List(_), List(item)) => List(fit(item_of(want), item)?),
        (Null | List(_), LargeList(item)) => LargeList(fit(item_of(want), item)?),
        (Null | List(_), FixedSizeList(item, size)) => FixedSizeList(fit(item_of(want), item)?, *size),
        (Null | Map(..), Map(entries, sorted)) => Map(fit(item_of(want), &by_position(entries))?, *sorted),
        (Null | Map(..), Struct(fields)) => Struct(fit_fields(&Fields::empty(), fields)?),
        (Struct(wanted), Struct(fields)) => {
            Struct(fit_fields(wanted, fields).map_err(|error| error.context(format!("in `{}`", have.name())))?)
        }
        (_, have) if reads_as_it_is(want, have) => have.clone(),
        (_, other) => {
            let help = match other {
                Timestamp(..) => "give the field the type `Timestamp`",
                _ => "change the field's type, or CAST the column",
            };
            let mismatch = format!("the column `{}` is {other}, but its field takes {want}", have.name());
            return Err(Error::invalid(mismatch).with_help(help));
        }
    };
    Ok(Arc::new(have.clone().with_data_type(data_type)))
}

fn fit_fields(wanted: &Fields, have: &Fields) -> Result<Fields> {
    let mut fitted = have.iter().map(|field| fit(&DataType::Null, field)).collect::<Result<Vec<_>>>()?;
    for (position, want) in wanted.iter().enumerate() {
        let index = find(want, position, wanted, have)?;
        fitted[index] = fit(want.data_type(), &have[index])?;
    }
    Ok(fitted.into())
}

fn item_of(want: &DataType) -> &DataType {
    if let DataType::List(item) | DataType::Map(item, _) = want { item.data_type() } else { &DataType::Null }
}

/// A map's key and value go by many names. This gives them the ones that tracing uses.
fn by_position(entries: &Field) -> Field {
    let DataType::Struct(pair) = entries.data_type() else { return entries.clone() };
    let pair = pair.iter().zip(["key", "value"]).map(|(field, name)| field.as_ref().clone().with_name(name));
    entries.clone().with_data_type(DataType::Struct(pair.collect()))
}

/// A number that is too big for its field, or text that does not parse, makes only its own row a bad one.
fn reads_as_it_is(want: &DataType, have: &DataType) -> bool {
    use DataType::*;
    let is_text = matches!(have, Utf8 | LargeUtf8 | Utf8View);
    let is_bytes = matches!(have, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
    match want {
        Null => true,
        Utf8 => is_text || matches!(have, Decimal128(..) | Date32),
        Timestamp(..) | Date32 => is_text || want == have,
        Binary => is_text || is_bytes,
        List(item) => is_bytes && *item.data_type() == UInt8,
        Float32 | Float64 => have.is_floating(),
        _ => want == have || (want.is_integer() && have.is_integer()),
    }
}
