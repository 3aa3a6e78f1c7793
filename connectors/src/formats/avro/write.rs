//! Rows as Avro. Columns are matched with the schema's fields once, by name.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use serde_json::Value;
use swiftwater_engine::{Error, Result};

use super::leaf::{Leaf, write_sized};
use super::schema::{Field, Schema, Type, TypeId};
use crate::formats::Malformed;
use crate::formats::cells::{Cells, Writes, cannot_become, check_all_known, in_column, null_refused, plain_type};
use crate::formats::columns::{Scalar, pair_of};
use crate::formats::ddl::MAX_DEPTH;
use crate::formats::encode::{Encode, Output};
use crate::formats::wire::write_zigzag;

pub(super) struct AvroEncoder(Put);

/// How one column's values are written.
enum Put {
    /// Only a NULL fits, and it takes no bytes.
    Null,
    Leaf(Leaf),
    Union {
        null: Option<i64>,
        arms: Vec<Arm>,
    },
    Array(Box<Put>),
    Map(Box<Put>),
    Record(Vec<Part>),
}

struct Arm {
    branch: i64,
    /// Its field in a struct that stands for the union. Without one, the arm takes the column's own value.
    member: Option<usize>,
    put: Put,
}

enum Part {
    Column { position: usize, name: String, put: Put },
    Default(Vec<u8>),
}

impl AvroEncoder {
    pub(super) fn new(schema: &Schema, columns: &Fields) -> Result<Self> {
        Put::new(schema, schema.root, &DataType::Struct(columns.clone())).map(Self)
    }
}

impl Encode for AvroEncoder {
    fn encode(&self, columns: &[ArrayRef], output: &mut Output) -> Result<()> {
        let rows = Cells::rows(columns)?;
        output.fill(|row, out| self.0.write_nested(&rows, row, out))
    }
}

impl Put {
    fn new(schema: &Schema, id: TypeId, column: &DataType) -> Result<Self> {
        Ok(match (&schema[id], plain_type(column)) {
            (Type::Null, DataType::Null) => Self::Null,
            (Type::Leaf(leaf), _) => leaf.check(column).map(|()| Self::Leaf(leaf.clone()))?,
            (Type::Union(branches), _) => Self::union(schema, branches, column)?,
            (Type::Array(item), DataType::List(items)) => {
                Self::Array(Self::new(schema, *item, items.data_type())?.into())
            }
            (Type::Map(value), DataType::Map(entry, _)) => {
                Leaf::String.check(pair_of(&entry)[0].data_type())?;
                Self::Map(Self::new(schema, *value, pair_of(&entry)[1].data_type())?.into())
            }
            (Type::Record(fields), DataType::Struct(columns)) => {
                check_all_known(&columns, fields.iter().map(|field| field.name.as_str()))?;
                Self::Record(fields.iter().map(|field| Part::new(schema, field, &columns)).collect::<Result<_>>()?)
            }
            _ => return Err(cannot_become(column, schema.name(id))),
        })
    }

    fn union(schema: &Schema, branches: &[TypeId], column: &DataType) -> Result<Self> {
        let (nulls, others): (Vec<_>, Vec<_>) = (0..).zip(branches).partition(|(_, id)| schema.is_nullable(**id));
        let null = nulls.first().map(|(branch, _)| *branch);
        let named = |name: &str| others.iter().find(|(_, id)| schema.name(**id) == name);
        let arm = |&(branch, id): &(i64, &TypeId), member, column: &DataType| {
            Self::new(schema, *id, column).map(|put| Arm { branch, member, put })
        };
        let arms = match column {
            DataType::Null => Vec::new(),
            DataType::Struct(members)
                if others.len() > 1
                    && let Some(found) =
                        members.iter().map(|member| named(member.name())).collect::<Option<Vec<_>>>() =>
            {
                let arms = found.into_iter().enumerate().map(|(at, one)| arm(one, Some(at), members[at].data_type()));
                arms.collect::<Result<_>>()?
            }
            _ => {
                // A branch of the column's own type comes before one that would round or refuse its values.
                let is_own = |id: TypeId| matches!(&schema[id], Type::Leaf(leaf) if leaf.data_type() == *column);
                let tries = others.iter().filter(|(_, id)| is_own(**id)).chain(&others);
                let first_fit = tries.map(|one| arm(one, None, column)).reduce(|first, next| first.or(next));
                vec![first_fit.unwrap_or_else(|| Err(cannot_become(column, "null")))?]
            }
        };
        Ok(Self::Union { null, arms })
    }

    #[inline(always)]
    fn write(&self, cells: &Cells, row: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            _ if cells.is_null(row) => self.write_null(out),
            Self::Leaf(leaf) => leaf.write_cell(cells, row, out),
            _ => self.write_nested(cells, row, out),
        }
    }

    fn write_null(&self, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            Self::Union { null: Some(branch), .. } => write_zigzag(*branch, out),
            Self::Null => {}
            _ => return Err(null_refused()),
        }
        Ok(())
    }

    #[inline(never)]
    fn write_nested(&self, cells: &Cells, row: usize, out: &mut Vec<u8>) -> Result<(), Malformed> {
        match self {
            Self::Null => Ok(()),
            Self::Leaf(leaf) => leaf.write_cell(cells, row, out),
            Self::Record(parts) => parts.iter().try_for_each(|part| match part {
                Part::Column { position, name, put } => {
                    put.write(&cells.children[*position], row, out).map_err(|fault| fault.in_field(name))
                }
                Part::Default(bytes) => {
                    out.extend_from_slice(bytes);
                    Ok(())
                }
            }),
            Self::Union { arms, .. } => {
                let cells_of = |arm: &Arm| arm.member.map_or(cells, |member| &cells.children[member]);
                let mut chosen = arms.iter().filter(|arm| !cells_of(arm).is_null(row));
                match (chosen.next(), chosen.next()) {
                    (None, _) => self.write_null(out),
                    (Some(arm), None) => {
                        write_zigzag(arm.branch, out);
                        arm.put.write(cells_of(arm), row, out)
                    }
                    _ => Err(Malformed::new("two of its fields are set, but a union holds one value")),
                }
            }
            Self::Array(item) => block(cells.items(row), out, |at, out| item.write(&cells.children[0], at, out)),
            Self::Map(value) => block(cells.items(row), out, |at, out| {
                Leaf::String.write_cell(&cells.children[0], at, out)?;
                value.write(&cells.children[1], at, out)
            }),
        }
    }
}

impl Part {
    fn new(schema: &Schema, field: &Field, columns: &Fields) -> Result<Self> {
        let name = field.name.clone();
        if let Some((position, column)) = columns.find(&name) {
            let put = Put::new(schema, field.type_id, column.data_type()).map_err(in_column(&name))?;
            return Ok(Self::Column { position, name, put });
        }
        let missing = || Error::invalid(format!("the rows have no column `{name}`, and the schema no default for it"));
        default_bytes(schema, field)?.map(Self::Default).ok_or_else(missing)
    }
}

/// Writes the items of an array or a map, and their end.
fn block<T, E>(
    mut items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    if items.len() > 0 {
        write_zigzag(items.len() as i64, out);
    }
    items.try_for_each(|item| write(item, out)).map(|()| out.push(0))
}

/// A field's default, as a message would hold it.
pub(super) fn default_bytes(schema: &Schema, field: &Field) -> Result<Option<Vec<u8>>> {
    let (Some(json), mut bytes) = (&field.default, Vec::new()) else { return Ok(None) };
    write_json(schema, field.type_id, json, 0, &mut bytes)
        .map_err(|()| Error::invalid(format!("the default of field `{}` does not fit its type", field.name)))?;
    Ok(Some(bytes))
}

fn write_json(schema: &Schema, id: TypeId, json: &Value, depth: usize, out: &mut Vec<u8>) -> Result<(), ()> {
    let inner = |id, json: &Value, out: &mut Vec<u8>| write_json(schema, id, json, depth + 1, out);
    match (&schema[id], json) {
        _ if depth > MAX_DEPTH => Err(()),
        (Type::Null, Value::Null) => Ok(()),
        (Type::Leaf(Leaf::Bytes { size } | Leaf::Decimal { size, .. }), Value::String(text)) => {
            let bytes: Vec<_> = text.chars().map(u8::try_from).collect::<Result<_, _>>().map_err(drop)?;
            write_sized(&bytes, *size, out).map_err(drop)
        }
        (Type::Leaf(Leaf::Date | Leaf::Timestamp { .. }), _) => json.as_i64().map(|n| write_zigzag(n, out)).ok_or(()),
        (Type::Leaf(leaf), Value::Bool(value)) => leaf.write(Scalar::Boolean(*value), out).map_err(drop),
        (Type::Leaf(leaf), Value::String(text)) => leaf.write(Scalar::Text(text), out).map_err(drop),
        (Type::Leaf(leaf), Value::Number(number)) => {
            let value = number.as_i64().map(Scalar::Integer).or(number.as_f64().map(Scalar::Float));
            leaf.write(value.ok_or(())?, out).map_err(drop)
        }
        (Type::Array(item), Value::Array(items)) => block(items.iter(), out, |json, out| inner(*item, json, out)),
        (Type::Map(value), Value::Object(entries)) => block(entries.iter(), out, |(key, json), out| {
            write_sized(key.as_bytes(), None, out).map_err(drop).and_then(|()| inner(*value, json, out))
        }),
        (Type::Record(fields), Value::Object(given)) => fields.iter().try_for_each(|field| {
            inner(field.type_id, given.get(&field.name).or(field.default.as_ref()).ok_or(())?, out)
        }),
        (Type::Union(branches), _) => {
            let start = out.len();
            let fits = (0..).zip(branches).any(|(branch, id)| {
                out.truncate(start);
                write_zigzag(branch, out);
                inner(*id, json, out).is_ok()
            });
            fits.then_some(()).ok_or(())
        }
        _ => Err(()),
    }
}
