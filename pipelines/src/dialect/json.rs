//! Spark's `from_json` and `to_json`. Their options arrive as further arguments: a name, a value, and so on.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, NullBufferBuilder, StringArray, StructArray, new_empty_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{ScalarValue, exec_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use swiftwater_connectors::formats::{JsonDecoder, json_values, parse_schema, type_name};
use swiftwater_connectors::{OptionReader, Options};
use swiftwater_engine::Error;
use swiftwater_operators::into_datafusion;

pub fn from_json_udf() -> Arc<ScalarUDF> {
    Arc::new(FromJson(Signature::variadic_any(Volatility::Immutable)).into())
}

pub fn to_json_udf() -> Arc<ScalarUDF> {
    Arc::new(ToJson(Signature::variadic_any(Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FromJson(Signature);

/// What `from_json` does with text that does not fit its schema.
enum OnMalformed {
    Fail,
    /// Nulls what is wrong, and puts the text in the field with this index, if there is one.
    Permit(Option<usize>),
}

impl ScalarUDFImpl for FromJson {
    fn name(&self) -> &str {
        "from_json"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of from_json depends on the value of its schema")
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        result_field(self.name(), || {
            let Some(ddl) = args.scalar_arguments.get(1).and_then(|ddl| (*ddl)?.try_as_str()?) else {
                return Err(Error::invalid("the second argument must be a schema in quotes, like 'id BIGINT'"));
            };
            let input = args.arg_fields[0].data_type();
            if !(input.is_string() || input.is_binary() || input.is_null()) {
                return Err(Error::invalid(format!("expected STRING or BINARY, found {}", type_name(input))));
            }
            let fields = parse_schema(ddl)?.fields().iter().map(nullable).collect();
            JsonDecoder::new(&fields)?;
            OnMalformed::read(args.scalar_arguments[2..].iter().copied(), &fields)?;
            Ok(DataType::Struct(fields))
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let DataType::Struct(fields) = args.return_type() else { return internal_err!("from_json makes a struct") };
        let on_malformed = OnMalformed::read(args.args[2..].iter().map(constant), fields).map_err(into_datafusion)?;
        let texts = cast(&args.args[0].to_array(args.number_rows)?, &DataType::Binary)?;
        let texts = texts.as_binary::<i32>();

        let mut decoder = JsonDecoder::new(fields).map_err(into_datafusion)?;
        let mut present = NullBufferBuilder::new(texts.len());
        let mut corrupt = Vec::new();
        for text in texts {
            let text = text.filter(|text| !text.trim_ascii().is_empty());
            present.append(text.is_some());
            match (text, &on_malformed) {
                (None, _) => decoder.push_null(),
                (Some(text), OnMalformed::Fail) => {
                    decoder.push(text).map_err(|cause| exec_datafusion_err!("from_json: {cause}"))?;
                }
                (Some(text), OnMalformed::Permit(_)) => {
                    if !decoder.push_permissive(text) {
                        corrupt.resize(present.len() - 1, None);
                        corrupt.push(Some(text));
                    }
                }
            }
        }
        let mut columns = decoder.finish();
        if let OnMalformed::Permit(Some(index)) = on_malformed {
            corrupt.resize(texts.len(), None);
            let corrupt: StringArray = corrupt.into_iter().map(|text| text.map(String::from_utf8_lossy)).collect();
            columns[index] = Arc::new(corrupt);
        }
        let rows = StructArray::try_new_with_length(fields.clone(), columns, present.finish(), texts.len())?;
        Ok(ColumnarValue::Array(Arc::new(rows)))
    }
}

impl OnMalformed {
    fn read<'a>(options: impl Iterator<Item = Option<&'a ScalarValue>>, fields: &Fields) -> Result<Self, Error> {
        let mut options = option_reader(options)?;
        let permissive = options.choice("mode", &[("FAILFAST", false), ("PERMISSIVE", true)]).unwrap_or(false);
        let named = options.text("columnNameOfCorruptRecord");
        options.finish()?;
        let name = named.as_deref().unwrap_or("_corrupt_record");
        match fields.find(name) {
            Some((index, field)) if permissive && field.data_type() == &DataType::Utf8 => Ok(Self::Permit(Some(index))),
            None if named.is_none() => Ok(if permissive { Self::Permit(None) } else { Self::Fail }),
            _ => Err(Error::invalid(format!(
                "malformed text goes to `{name}` only if that is a STRING in the schema and `mode` is PERMISSIVE"
            ))),
        }
    }
}

/// Any part of the text may be missing, whatever the schema says.
fn nullable(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(nullable).collect()),
        DataType::List(item) => DataType::List(nullable(item)),
        DataType::Map(entries, sorted) if let DataType::Struct(pair) = entries.data_type() => {
            let pair = DataType::Struct([pair[0].clone(), nullable(&pair[1])].into());
            DataType::Map(Arc::new(entries.as_ref().clone().with_data_type(pair)), *sorted)
        }
        other => other.clone(),
    };
    Arc::new(Field::new(field.name(), data_type, true))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ToJson(Signature);

impl ScalarUDFImpl for ToJson {
    fn name(&self) -> &str {
        "to_json"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        result_field(self.name(), || {
            let input = args.arg_fields.first().map_or(&DataType::Null, |field| field.data_type());
            if !input.is_nested() {
                return Err(Error::invalid(format!("expected a STRUCT, ARRAY or MAP, found {}", type_name(input)))
                    .with_help("gather columns with `struct(a, b)` or `struct(*)`"));
            }
            json_values(&new_empty_array(input), ignores_nulls(args.scalar_arguments[1..].iter().copied())?)?;
            Ok(DataType::Utf8)
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ignore_nulls = ignores_nulls(args.args[1..].iter().map(constant)).map_err(into_datafusion)?;
        let input = args.args[0].to_array(args.number_rows)?;
        let values = json_values(&input, ignore_nulls).map_err(into_datafusion)?;
        let (mut texts, mut text) = (BinaryBuilder::with_capacity(input.len(), 0), Vec::new());
        for row in 0..input.len() {
            text.clear();
            values.write(row, &mut text);
            texts.append_option(input.is_valid(row).then_some(&text));
        }
        let texts: ArrayRef = Arc::new(StringArray::try_from_binary(texts.finish())?);
        Ok(ColumnarValue::Array(texts))
    }
}

fn ignores_nulls<'a>(options: impl Iterator<Item = Option<&'a ScalarValue>>) -> Result<bool, Error> {
    let mut options = option_reader(options)?;
    let ignore = options.flag("ignoreNullFields").unwrap_or(true);
    options.finish().map(|()| ignore)
}

fn option_reader<'a>(arguments: impl Iterator<Item = Option<&'a ScalarValue>>) -> Result<OptionReader, Error> {
    let words: Option<Vec<_>> = arguments.collect();
    match words.as_deref().map(<[_]>::as_chunks) {
        Some((pairs, [])) => {
            Ok(Options::from_iter(pairs.iter().map(|[name, value]| (name.to_string(), value))).reader())
        }
        _ => Err(Error::invalid("options are pairs of constants, like `map('name', 'value')`")),
    }
}

fn constant(argument: &ColumnarValue) -> Option<&ScalarValue> {
    if let ColumnarValue::Scalar(value) = argument { Some(value) } else { None }
}

fn result_field(function: &str, check: impl FnOnce() -> Result<DataType, Error>) -> Result<FieldRef> {
    let data_type = check().map_err(|error| into_datafusion(error.context(function)))?;
    Ok(Arc::new(Field::new(function, data_type, true)))
}
