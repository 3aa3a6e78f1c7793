//! Schemas as Spark's users write them: `id BIGINT NOT NULL, tags ARRAY<STRING>`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use swiftwater_engine::{Error, Result};

use super::columns::map_type;
use crate::suggest;

/// How deep types may nest. Decoding recurses as deep as the schema does, and no deeper.
pub(super) const MAX_DEPTH: usize = 64;

const TYPE_NAMES: [&str; 16] = [
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "BIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL",
    "STRING",
    "BINARY",
    "DATE",
    "TIMESTAMP",
    "TIMESTAMP_NTZ",
    "ARRAY",
    "MAP",
    "STRUCT",
];

/// Reads a list of columns, bare or inside `STRUCT<...>`.
pub fn parse_schema(ddl: &str) -> Result<SchemaRef> {
    let mut parser = Parser::new(ddl);
    let fields = if parser.keyword("STRUCT") && parser.rest.starts_with('<') {
        parser.struct_fields()?
    } else {
        parser = Parser::new(ddl);
        parser.fields()?
    };
    parser.end()?;
    Ok(Arc::new(Schema::new(fields)))
}

/// Reads a list of columns, and keeps the length of each `VARCHAR(n)` or `CHAR(n)`.
pub(crate) fn parse_sized_columns(ddl: &str) -> Result<Vec<(Field, Option<u32>)>> {
    let (mut parser, mut columns) = (Parser::new(ddl), Vec::new());
    while columns.is_empty() || parser.symbol(',') {
        let field = parser.field()?;
        let length = parser.text_length.take().filter(|_| *field.data_type() == DataType::Utf8);
        columns.push((field, length));
    }
    parser.end().map(|()| columns)
}

/// Spark's `TIMESTAMP`.
pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// A type as a schema would spell it, for messages.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int8 => "TINYINT".into(),
        DataType::Int16 => "SMALLINT".into(),
        DataType::Int32 => "INT".into(),
        DataType::Int64 => "BIGINT".into(),
        DataType::Float32 => "FLOAT".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision},{scale})"),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "STRING".into(),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => "BINARY".into(),
        DataType::Date32 => "DATE".into(),
        DataType::Timestamp(_, Some(_)) => "TIMESTAMP".into(),
        DataType::Timestamp(_, None) => "TIMESTAMP_NTZ".into(),
        DataType::List(item) | DataType::LargeList(item) => format!("ARRAY<{}>", type_name(item.data_type())),
        DataType::Map(..) => "MAP".into(),
        DataType::Struct(_) => "STRUCT".into(),
        other => other.to_string(),
    }
}

struct Parser<'a> {
    whole: &'a str,
    /// Never starts with white space.
    rest: &'a str,
    depth: usize,
    /// Of the last `VARCHAR(n)` or `CHAR(n)`.
    text_length: Option<u32>,
}

impl<'a> Parser<'a> {
    fn new(whole: &'a str) -> Self {
        Self { whole, rest: whole.trim(), depth: 0, text_length: None }
    }

    fn fields(&mut self) -> Result<Fields> {
        let mut fields: Vec<Field> = Vec::new();
        loop {
            let start = self.rest;
            let field = self.field()?;
            if fields.iter().any(|earlier| earlier.name() == field.name()) {
                return Err(self.error_at(start, format!("`{}` is named twice", field.name())));
            }
            fields.push(field);
            if !self.symbol(',') {
                return Ok(fields.into());
            }
        }
    }

    fn field(&mut self) -> Result<Field> {
        let name = self.name()?;
        self.symbol(':');
        let data_type = self.data_type()?;
        let required = self.keyword("NOT");
        if required && !self.keyword("NULL") {
            return Err(self.expected("`NULL`"));
        }
        if self.keyword("COMMENT") {
            self.quoted('\'')?.ok_or_else(|| self.expected("a comment in single quotes"))?;
        }
        Ok(Field::new(name, data_type, !required))
    }

    fn name(&mut self) -> Result<String> {
        let name = self.quoted('`')?.or_else(|| self.word().map(str::to_owned));
        name.ok_or_else(|| self.expected("a column's name"))
    }

    fn data_type(&mut self) -> Result<DataType> {
        let start = self.rest;
        let word = self.word().ok_or_else(|| {
            self.expected("a type").with_help("write `name TYPE`, and put a name with other signs in backticks")
        })?;
        Ok(match word.to_ascii_uppercase().as_str() {
            "BOOLEAN" => DataType::Boolean,
            "TINYINT" | "BYTE" => DataType::Int8,
            "SMALLINT" | "SHORT" => DataType::Int16,
            "INT" | "INTEGER" => DataType::Int32,
            "BIGINT" | "LONG" => DataType::Int64,
            "FLOAT" | "REAL" => DataType::Float32,
            "DOUBLE" => DataType::Float64,
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal(start)?,
            "STRING" => DataType::Utf8,
            "VARCHAR" | "CHAR" => {
                self.text_length = self.sizes()?.first().copied();
                DataType::Utf8
            }
            "BINARY" => DataType::Binary,
            "DATE" => DataType::Date32,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => timestamp_type(),
            "TIMESTAMP_NTZ" => DataType::Timestamp(TimeUnit::Microsecond, None),
            "ARRAY" => DataType::new_list(self.nested(Self::data_type)?, true),
            "MAP" => self.nested(Self::map)?,
            "STRUCT" => DataType::Struct(self.struct_fields()?),
            _ => {
                return Err(self
                    .error_at(start, format!("unknown type `{word}`"))
                    .with_help(suggest(word, TYPE_NAMES)));
            }
        })
    }

    fn struct_fields(&mut self) -> Result<Fields> {
        self.nested(Self::fields)
    }

    fn map(&mut self) -> Result<DataType> {
        let key = self.data_type()?;
        self.require(',')?;
        Ok(map_type(key, self.data_type()?))
    }

    fn decimal(&mut self, start: &str) -> Result<DataType> {
        match self.sizes()?[..] {
            [] => Ok(DataType::Decimal128(10, 0)),
            [precision @ 1..=38] => Ok(DataType::Decimal128(precision as u8, 0)),
            [precision @ 1..=38, scale] if scale <= precision => Ok(DataType::Decimal128(precision as u8, scale as i8)),
            _ => Err(self.error_at(start, "DECIMAL(p,s) needs a precision from 1 to 38, and a scale of at most that")),
        }
    }

    /// The numbers in round brackets after a type's name, if any.
    fn sizes(&mut self) -> Result<Vec<u32>> {
        let mut sizes = Vec::new();
        if self.symbol('(') {
            while sizes.is_empty() || self.symbol(',') {
                let start = self.rest;
                let size = self.word().and_then(|word| word.parse().ok());
                sizes.push(size.ok_or_else(|| self.error_at(start, "expected a number"))?);
            }
            self.require(')')?;
        }
        Ok(sizes)
    }

    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.require('<')?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.error_at(self.rest, format!("types nest more than {MAX_DEPTH} deep")));
        }
        let parsed = inside(self)?;
        self.depth -= 1;
        self.require('>')?;
        Ok(parsed)
    }

    fn end(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.expected("a comma or the end")) }
    }

    /// Text between two `quote`s, in which a doubled one stands for itself.
    fn quoted(&mut self, quote: char) -> Result<Option<String>> {
        let mut pieces = Vec::new();
        let mut rest = self.rest;
        while let Some(opened) = rest.strip_prefix(quote) {
            let closed = opened.split_once(quote);
            let (piece, after) = closed.ok_or_else(|| self.error_at(self.rest, format!("{quote} is never closed")))?;
            pieces.push(piece);
            rest = after;
        }
        self.rest = rest.trim_start();
        Ok((!pieces.is_empty()).then(|| pieces.join(&quote.to_string())))
    }

    fn next_word(&self) -> &'a str {
        self.rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }

    fn word(&mut self) -> Option<&'a str> {
        let word = self.next_word();
        self.rest = self.rest[word.len()..].trim_start();
        (!word.is_empty()).then_some(word)
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.next_word().eq_ignore_ascii_case(keyword) && self.word().is_some()
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn require(&mut self, symbol: char) -> Result<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        self.error_at(self.rest, format!("expected {what}"))
    }

    fn error_at(&self, rest: &str, problem: impl std::fmt::Display) -> Error {
        if rest.is_empty() {
            return Error::invalid(format!("{problem} at the end of the schema"));
        }
        let place = self.whole.trim_end().chars().count() - rest.chars().count() + 1;
        let ahead: String = rest.chars().take_while(|&c| c != '\n').take(24).collect();
        Error::invalid(format!("{problem} at character {place} of the schema (`{ahead}`)"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_spelling_and_types_ignore_case() {
        let schema =
            parse_schema("userId long not null, `a b``c`: Decimal( 12 , 3 ) COMMENT 'it''s', struct INT").unwrap();
        let expected = [
            Field::new("userId", DataType::Int64, false),
            Field::new("a b`c", DataType::Decimal128(12, 3), true),
            Field::new("struct", DataType::Int32, true),
        ];
        assert_eq!(*schema, Schema::new(expected.to_vec()));
    }

    #[test]
    fn a_struct_is_the_same_as_its_columns() {
        let columns = "a ARRAY<STRUCT<b: MAP<STRING, ARRAY<DATE>>>>, t TIMESTAMP";
        assert_eq!(parse_schema(&format!("STRUCT<{columns}>")), Ok(parse_schema(columns).unwrap()));
    }

    #[test]
    fn a_mistake_names_its_place() {
        for (ddl, expected) in [
            ("id BIGINT, name STRNG", "unknown type `STRNG` at character 17"),
            ("id BIGINT name STRING", "expected a comma or the end at character 11"),
            ("a ARRAY<INT", "expected `>` at the end"),
            ("a INT, a INT", "`a` is named twice at character 8"),
            ("a DECIMAL(39,2)", "from 1 to 38"),
            ("user-id INT", "expected a type at character 5"),
            ("`a INT", "never closed"),
            ("", "expected a column's name at the end"),
            (&format!("a {}", "ARRAY<".repeat(10_000)), "more than 64 deep"),
        ] {
            let error = parse_schema(ddl).unwrap_err();
            assert!(error.message().contains(expected), "{error}");
        }
        assert_eq!(parse_schema("a STRNG").unwrap_err().help(), Some("did you mean `STRING`?"));
    }
}
