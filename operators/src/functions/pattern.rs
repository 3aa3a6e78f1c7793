//! `regexp_match` whose constant pattern is compiled once.
//!
//! DataFusion compiles it for every batch. That costs as much as hundreds of rows, and a stream's batches are small.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use datafusion::common::cast::as_string_array;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::regex::regexp_match;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use regex::Regex;

/// The compiled form of `expr`, if it is such a call. A pattern that does not compile is left for DataFusion to report.
pub fn compiled_match(expr: &Expr) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let pattern = match &call.args[..] {
        _ if call.func != regexp_match() => return None,
        [_, pattern] => constant(pattern)?.to_owned(),
        [_, pattern, flags] => format!("(?{}){}", constant(flags)?, constant(pattern)?),
        _ => return None,
    };
    let compiled = CompiledMatch { original: call.func.clone(), regex: Regex::new(&pattern).ok()? };
    // The arguments stay, because saved state is recognised by how its expressions are spelled.
    Some(ScalarUDF::from(compiled).call(call.args.clone()))
}

/// Types have been coerced, so a `Utf8` pattern means `Utf8` text.
fn constant(expr: &Expr) -> Option<&str> {
    if let ScalarValue::Utf8(text) = expr.as_literal()? { text.as_deref() } else { None }
}

#[derive(Debug)]
struct CompiledMatch {
    original: Arc<ScalarUDF>,
    regex: Regex,
}

impl PartialEq for CompiledMatch {
    fn eq(&self, other: &Self) -> bool {
        self.regex.as_str() == other.regex.as_str()
    }
}

impl Eq for CompiledMatch {}

impl Hash for CompiledMatch {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.regex.as_str().hash(hasher);
    }
}

impl ScalarUDFImpl for CompiledMatch {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn signature(&self) -> &Signature {
        self.original.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.original.return_type(arguments)
    }

    /// Gives the groups that took part in the match, or the whole match if the pattern has no groups.
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = call.args[0].to_array(call.number_rows)?;
        let (mut lists, mut spans) = (ListBuilder::new(StringBuilder::new()), self.regex.capture_locations());
        let groups = usize::from(spans.len() > 1)..spans.len();
        for text in as_string_array(&texts)? {
            let matched = text.filter(|text| self.regex.captures_read(&mut spans, text).is_some());
            lists.append_option(matched.map(|text| {
                groups.clone().filter_map(|group| spans.get(group)).map(move |(start, end)| Some(&text[start..end]))
            }));
        }
        Ok(ColumnarValue::Array(Arc::new(lists.finish())))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, RecordBatch, StringArray};
    use datafusion::common::DFSchema;
    use datafusion::prelude::{SessionContext, col, lit};

    use super::*;

    fn call(constants: &[&str]) -> Expr {
        regexp_match().call([col("text")].into_iter().chain(constants.iter().map(|&text| lit(text))).collect())
    }

    #[test]
    fn it_gives_what_datafusion_gives() {
        let texts = StringArray::from(vec![Some("a=1&id=é2"), Some("ID=7"), None, Some(""), Some("id=")]);
        let batch = RecordBatch::try_from_iter([("text", Arc::new(texts) as ArrayRef)]).unwrap();
        let (session, schema) = (SessionContext::new(), DFSchema::try_from(batch.schema()).unwrap());
        let result = |expr: Expr| {
            let compiled = session.create_physical_expr(expr, &schema).unwrap();
            compiled.evaluate(&batch).unwrap().into_array(batch.num_rows()).unwrap()
        };
        for constants in [&["(&|^)id=([^&]*)"][..], &["id=(.)", "i"], &["[0-9]"], &["(a)|(7)"], &[""]] {
            assert_eq!(&result(compiled_match(&call(constants)).unwrap()), &result(call(constants)), "{constants:?}");
        }
    }

    #[test]
    fn a_wrong_or_varying_pattern_is_left_alone() {
        for expr in [call(&["("]), call(&["a", "g"]), regexp_match().call(vec![col("text"), col("text")])] {
            assert_eq!(compiled_match(&expr), None);
        }
    }
}
