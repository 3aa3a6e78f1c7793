//! Regular expressions whose constant pattern is compiled once.
//!
//! DataFusion compiles it for every batch. That can take milliseconds, and a stream's batches are small.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::cast::as_string_array;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::regex::{regexp_like, regexp_match, regexp_replace};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use regex::Regex;

/// The compiled form of `expr`, if it is `~` or one of its relatives, `regexp_like`, `regexp_match` or
/// `regexp_replace`. A pattern that does not compile is left for DataFusion to report.
pub fn compiled_pattern(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let (text, pattern, flags, purpose) = parts(expr)?;
    let pattern = constant(pattern)?;
    let regex = Regex::new(&flags.map_or(pattern.to_owned(), |flags| format!("(?{flags}){pattern}"))).ok()?;
    let (output, signature) = (expr.to_field(schema).ok()?.1, Signature::any(1, Volatility::Immutable));
    let compiled = ScalarUDF::from(Compiled { regex, purpose, output, signature });
    (text.get_type(schema).ok()? == DataType::Utf8).then(|| compiled.call(vec![text.clone()]))
}

/// The text, the pattern, its flags, and what it is for.
fn parts(expr: &Expr) -> Option<(&Expr, &Expr, Option<String>, Purpose)> {
    let flags_in = |rest: &[Expr]| match rest {
        [] => Some(None),
        [flags] => Some(Some(constant(flags)?.to_owned())),
        _ => None,
    };
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let (ignores_case, wanted) = match op {
                Operator::RegexMatch => (false, true),
                Operator::RegexIMatch => (true, true),
                Operator::RegexNotMatch => (false, false),
                Operator::RegexNotIMatch => (true, false),
                _ => return None,
            };
            Some((left, right, ignores_case.then(|| "i".to_owned()), Purpose::Test { wanted }))
        }
        Expr::ScalarFunction(call) => match &call.args[..] {
            [text, pattern, rest @ ..] if call.func == regexp_like() => {
                Some((text, pattern, flags_in(rest)?, Purpose::Test { wanted: true }))
            }
            [text, pattern, rest @ ..] if call.func == regexp_match() => {
                Some((text, pattern, flags_in(rest)?, Purpose::Groups))
            }
            [text, pattern, replacement, rest @ ..] if call.func == regexp_replace() => {
                let flags = flags_in(rest)?;
                let all = flags.as_ref().is_some_and(|flags| flags.contains('g'));
                let flags = flags.filter(|flags| flags != "g").map(|flags| flags.replace('g', ""));
                // SQL writes a group as `\1` or `\\1`, and the `regex` crate as `${1}`.
                let with = Regex::new(r"\\{1,2}(\d+)").ok()?.replace_all(constant(replacement)?, "$${$1}").into_owned();
                Some((text, pattern, flags, Purpose::Replace { with, all }))
            }
            _ => None,
        },
        _ => None,
    }
}

fn constant(expr: &Expr) -> Option<&str> {
    if let ScalarValue::Utf8(text) = expr.as_literal()? { text.as_deref() } else { None }
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Purpose {
    Test { wanted: bool },
    Groups,
    Replace { with: String, all: bool },
}

#[derive(Debug)]
struct Compiled {
    regex: Regex,
    purpose: Purpose,
    output: FieldRef,
    signature: Signature,
}

impl Compiled {
    /// The groups that took part in the match, or the whole match if the pattern has no groups.
    fn groups(&self, texts: &StringArray) -> ArrayRef {
        let (mut lists, mut spans) = (ListBuilder::new(StringBuilder::new()), self.regex.capture_locations());
        let groups = usize::from(spans.len() > 1)..spans.len();
        for text in texts {
            let matched = text.filter(|text| self.regex.captures_read(&mut spans, text).is_some());
            lists.append_option(matched.map(|text| {
                groups.clone().filter_map(|group| spans.get(group)).map(move |(start, end)| Some(&text[start..end]))
            }));
        }
        Arc::new(lists.finish())
    }
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        (self.regex.as_str(), &self.purpose) == (other.regex.as_str(), &other.purpose)
    }
}

impl Eq for Compiled {}

impl Hash for Compiled {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.regex.as_str(), &self.purpose).hash(hasher);
    }
}

impl ScalarUDFImpl for Compiled {
    fn name(&self) -> &str {
        "compiled_pattern"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.output.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = call.args[0].to_array(call.number_rows)?;
        let texts = as_string_array(&texts)?;
        Ok(ColumnarValue::Array(match &self.purpose {
            Purpose::Test { wanted } => {
                Arc::new(BooleanArray::from_unary(texts, |text| self.regex.is_match(text) == *wanted))
            }
            Purpose::Groups => self.groups(texts),
            Purpose::Replace { with, all } => {
                // A limit of 0 is no limit.
                let replace = |text| self.regex.replacen(text, usize::from(!all), with.as_str());
                Arc::new(texts.iter().map(|text| text.map(replace)).collect::<StringArray>())
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::RecordBatch;
    use datafusion::logical_expr::binary_expr;
    use datafusion::prelude::{SessionContext, col, lit};

    use super::*;

    fn texts() -> (RecordBatch, DFSchema) {
        let texts = StringArray::from(vec![Some("a=1&id=é2"), Some("ID=7"), None, Some(""), Some("id=")]);
        let batch = RecordBatch::try_from_iter([("text", Arc::new(texts) as ArrayRef)]).unwrap();
        let schema = DFSchema::try_from(batch.schema()).unwrap();
        (batch, schema)
    }

    fn call(function: Arc<ScalarUDF>, constants: &[&str]) -> Expr {
        function.call([col("text")].into_iter().chain(constants.iter().map(|&text| lit(text))).collect())
    }

    #[test]
    fn it_gives_what_datafusion_gives() {
        let ((batch, schema), session) = (texts(), SessionContext::new());
        let result = |expr: Expr| {
            let compiled = session.create_physical_expr(expr, &schema).unwrap();
            compiled.evaluate(&batch).unwrap().into_array(batch.num_rows()).unwrap()
        };
        let operators =
            [Operator::RegexMatch, Operator::RegexIMatch, Operator::RegexNotMatch, Operator::RegexNotIMatch];
        let mut exprs = operators.map(|operator| binary_expr(col("text"), operator, lit("^id="))).to_vec();
        for constants in [&["(&|^)id=([^&]*)"][..], &["id=(.)", "i"], &["[0-9]"], &["(a)|(7)"], &[""]] {
            exprs.extend([regexp_match(), regexp_like()].map(|function| call(function, constants)));
        }
        for constants in [&["=", ":"][..], &["=", "", "g"], &["(id)=", r"\1x", "gi"], &["(D)", r"<\\1$0>", "i"]] {
            exprs.push(call(regexp_replace(), constants));
        }
        for expr in exprs {
            assert_eq!(&result(compiled_pattern(&expr, &schema).unwrap()), &result(expr.clone()), "{expr}");
        }
    }

    #[test]
    fn a_wrong_or_varying_pattern_is_left_alone() {
        let varying = regexp_match().call(vec![col("text"), col("text")]);
        for expr in [call(regexp_match(), &["("]), call(regexp_like(), &["a", "g"]), varying] {
            assert_eq!(compiled_pattern(&expr, &texts().1), None);
        }
    }
}
