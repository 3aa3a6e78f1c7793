//! Rows into a table: by binary `COPY`, or as arrays in `INSERT`s if only the server can parse one of the columns.

use std::pin::pin;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int16Type, Int32Type, SchemaRef};
use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use swiftwater_engine::{Error, Result, RowStream};
use tokio_postgres::types::{Kind, Type};
use uuid::Uuid;

use super::{Link, failed};
use crate::formats::cells::in_column;
use crate::postgres::server::Encoded;
use crate::postgres::table::{BaseType, Wire, quote};
use crate::postgres::write::arrays::{self, HEADER_BYTES, cast, put};

/// A signature, no flags and no extension.
pub const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: &[u8] = b"\xff\xff";
const BATCH_ROWS: usize = 8192;

struct Target {
    wire: Wire,
    base: BaseType,
    binary: Option<Binary>,
}

/// How a column's binary form differs from what travels in the sink's arrays.
#[derive(Clone, Copy)]
enum Binary {
    Same,
    Int2,
    Int4,
    Numeric(u8),
    Uuid,
    Jsonb,
}

pub async fn load(link: &Link, table: &str, schema: &SchemaRef, rows: RowStream) -> Result<()> {
    let names = schema.fields().iter().map(|field| quote(field.name())).collect::<Vec<_>>().join(", ");
    let described = link.client.prepare(&format!("SELECT {names} FROM {table}")).await.map_err(failed)?;
    let columns = schema.fields().iter().zip(described.columns());
    let targets = columns.map(|(field, column)| Target::new(field, column.type_()).map_err(in_column(field.name())));
    let (targets, into) = (targets.collect::<Result<Vec<_>>>()?, format!("{table} ({names})"));
    if targets.iter().all(|target| target.binary.is_some()) {
        copy(link, &into, &targets, rows).await
    } else {
        insert(link, &into, &targets, rows).await
    }
}

async fn copy(link: &Link, into: &str, targets: &[Target], mut rows: RowStream) -> Result<()> {
    let sink = link.client.copy_in(&format!("COPY {into} FROM STDIN (FORMAT binary)")).await;
    let mut sink = pin!(sink.map_err(failed)?);
    sink.feed(Bytes::from_static(COPY_HEADER)).await.map_err(failed)?;
    while let Some(batch) = rows.try_next().await? {
        for batch in slices(link, &batch) {
            let columns = encode(&batch, targets, Target::cells)?;
            sink.feed(interleave(&columns, batch.num_rows()).into()).await.map_err(failed)?;
        }
    }
    sink.feed(Bytes::from_static(COPY_TRAILER)).await.map_err(failed)?;
    sink.finish().await.map(drop).map_err(failed)
}

async fn insert(link: &Link, into: &str, targets: &[Target], mut rows: RowStream) -> Result<()> {
    let value = |(target, number): (&Target, usize)| format!("unnest(${number})::{}", target.base.without_size());
    let values = targets.iter().zip(1..).map(value).collect::<Vec<_>>().join(", ");
    let types: Vec<_> = targets.iter().map(|target| target.wire.types().1).collect();
    let sql = format!("INSERT INTO {into} OVERRIDING SYSTEM VALUE SELECT {values}");
    let statement = link.client.prepare_typed(&sql, &types).await.map_err(failed)?;
    while let Some(batch) = rows.try_next().await? {
        for batch in slices(link, &batch) {
            let columns = encode(&batch, targets, |target, column| arrays::encode(column, target.wire))?;
            let parameters: Vec<_> = columns.iter().map(|bytes| Encoded(bytes)).collect();
            link.client.execute_raw(&statement, &parameters).await.map_err(failed)?;
        }
    }
    Ok(())
}

fn slices(link: &Link, batch: &RecordBatch) -> Vec<RecordBatch> {
    let (most, all) = (link.settings.batch_rows.unwrap_or(BATCH_ROWS), batch.num_rows());
    (0..all).step_by(most).map(|start| batch.slice(start, most.min(all - start))).collect()
}

fn encode(
    batch: &RecordBatch,
    targets: &[Target],
    encode: fn(&Target, &dyn Array) -> Result<Vec<u8>>,
) -> Result<Vec<Vec<u8>>> {
    let columns = targets.iter().zip(batch.columns()).zip(batch.schema_ref().fields());
    columns.map(|((target, column), field)| encode(target, column).map_err(in_column(field.name()))).collect()
}

/// Turns columns of cells into rows of them.
fn interleave(columns: &[Vec<u8>], rows: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(2 * rows + columns.iter().map(Vec::len).sum::<usize>());
    let mut rests: Vec<_> = columns.iter().map(|cells| &cells[HEADER_BYTES..]).collect();
    for _ in 0..rows {
        out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
        for rest in &mut rests {
            out.extend_from_slice(next_cell(rest));
        }
    }
    out
}

/// With its length.
#[inline]
fn next_cell<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let length = i32::from_be_bytes(*rest.first_chunk().expect("each row has a cell"));
    rest.split_off(..4 + length.max(0) as usize).expect("the cell is whole")
}

impl Target {
    fn new(field: &Field, to: &Type) -> Result<Self> {
        let is_text = matches!(*to, Type::TEXT | Type::VARCHAR | Type::BPCHAR);
        let category = match to.kind() {
            Kind::Array(_) => "A",
            _ if is_text => "S",
            _ => "U",
        };
        let (schema, name) = (to.schema().to_owned(), to.name().to_owned());
        let base = BaseType { schema, sized: name.clone(), name, category: category.to_owned() };
        let wire = match (field.data_type(), to) {
            (DataType::Timestamp(..), &Type::TIME) => Wire::TimeOfDay,
            (from, _) => Wire::between(from, &base)?,
        };
        let binary = match (wire, to, field.data_type()) {
            (_, &Type::NUMERIC, &DataType::Decimal128(_, scale @ 0..)) => Some(Binary::Numeric(scale as u8)),
            (Wire::Integer, &Type::INT2, _) => Some(Binary::Int2),
            (Wire::Integer, &Type::INT4, _) => Some(Binary::Int4),
            (Wire::Text, &Type::UUID, _) => Some(Binary::Uuid),
            (Wire::Text | Wire::Json, &Type::JSONB, _) => Some(Binary::Jsonb),
            (Wire::Text | Wire::Json, ..) => {
                (is_text || *to == Type::JSON || matches!(to.kind(), Kind::Enum(_))).then_some(Binary::Same)
            }
            _ => (wire.types().0 == *to).then_some(Binary::Same),
        };
        Ok(Self { wire, base, binary })
    }

    /// As in an array, the cells follow a header.
    fn cells(&self, column: &dyn Array) -> Result<Vec<u8>> {
        let mut out = vec![0; HEADER_BYTES];
        let to = |data_type| cast(column, &data_type).map_err(|error| Error::external(error.message()));
        match self.binary {
            Some(Binary::Int2) => put(&mut out, to(DataType::Int16)?.as_primitive::<Int16Type>(), i16::to_be_bytes),
            Some(Binary::Int4) => put(&mut out, to(DataType::Int32)?.as_primitive::<Int32Type>(), i32::to_be_bytes),
            Some(Binary::Numeric(scale)) => {
                put(&mut out, column.as_primitive::<Decimal128Type>(), |digits| numeric(digits, scale));
            }
            Some(Binary::Uuid) => {
                let texts = to(DataType::LargeUtf8)?;
                let ids = texts.as_string::<i64>().iter().map(|text| text.map(Uuid::try_parse).transpose());
                let ids = ids.collect::<Result<Vec<_>, _>>();
                put(&mut out, ids.map_err(|cause| Error::external(format!("not a UUID: {cause}")))?, Uuid::into_bytes);
            }
            Some(Binary::Jsonb) => {
                let texts = arrays::encode(column, self.wire)?;
                let mut rest = &texts[HEADER_BYTES..];
                for _ in 0..column.len() {
                    // The text follows the number of the format's version.
                    match next_cell(&mut rest).split_at(4) {
                        (null @ [0xff, ..], _) => out.extend_from_slice(null),
                        (_, text) => {
                            out.extend((text.len() as u32 + 1).to_be_bytes().into_iter().chain([1]));
                            out.extend_from_slice(text);
                        }
                    }
                }
            }
            Some(Binary::Same) | None => return arrays::encode(column, self.wire),
        }
        Ok(out)
    }
}

/// A header of four words, and digits in base 10,000 that are aligned at the point. They end at the end of `words`.
struct Numeric {
    words: [[u8; 2]; 16],
    start: usize,
}

impl AsRef<[u8]> for Numeric {
    fn as_ref(&self) -> &[u8] {
        self.words[self.start..].as_flattened()
    }
}

fn numeric(digits: i128, scale: u8) -> Numeric {
    let (mut numeric, mut rest) = (Numeric { words: [[0; 2]; 16], start: 16 }, digits.unsigned_abs());
    let mut prepend = |word: u16| {
        numeric.start -= 1;
        numeric.words[numeric.start] = word.to_be_bytes();
    };
    // The last word has only the places that the scale leaves for it.
    let (mut base, mut count) = ([10_000_u16, 10, 100, 1000][usize::from(scale % 4)], 0_u16);
    while rest > 0 {
        prepend((rest % u128::from(base)) as u16 * (10_000 / base));
        (rest, base, count) = (rest / u128::from(base), 10_000, count + 1);
    }
    let weight = count.wrapping_sub(1 + u16::from(scale).div_ceil(4));
    [u16::from(scale), if digits < 0 { 0x4000 } else { 0 }, weight, count].into_iter().for_each(prepend);
    numeric
}
