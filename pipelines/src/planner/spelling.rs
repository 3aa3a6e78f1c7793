//! Expressions as a person would write them, for printed plans and for the identity of saved state.
//!
//! Checkpoints hold this text, so the spelling of what is handled here must not change.

use std::time::Duration;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{BinaryExpr, Expr};
use swiftwater_connectors::formats::type_name;
use swiftwater_engine::time::format_duration;
use swiftwater_operators::functions::plain_arithmetic;

pub fn spell(expr: &Expr) -> String {
    Speller(&|column| column.name.clone()).spell(expr)
}

pub fn spell_all<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> String {
    exprs.into_iter().map(spell).collect::<Vec<_>>().join(", ")
}

pub fn spell_length(micros: i64) -> String {
    format!("{}{}", if micros < 0 { "-" } else { "" }, format_duration(Duration::from_micros(micros.unsigned_abs())))
}

/// SQL's name where that is exact. Two types that are stored differently are never spelled alike.
pub fn spell_type(data_type: &DataType) -> String {
    match data_type {
        DataType::Timestamp(unit, _) => format!("{}({unit})", type_name(data_type)),
        DataType::List(item) => format!("ARRAY<{}>", spell_type(item.data_type())),
        DataType::Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(spell_field).collect();
            format!("STRUCT<{}>", fields.join(", "))
        }
        DataType::LargeUtf8 | DataType::Utf8View | DataType::LargeBinary | DataType::BinaryView => {
            data_type.to_string()
        }
        nested if nested.is_nested() => nested.to_string(),
        plain => type_name(plain),
    }
}

/// Fields are saved by position, so their names are part of what the bytes mean. The exception is an aggregate's
/// `ORDER BY`, whose fields DataFusion names after their place in the input, as in `amount@1`.
fn spell_field(field: &FieldRef) -> String {
    let data_type = spell_type(field.data_type());
    let is_place = field.name().rsplit_once('@').is_some_and(|(_, place)| place.parse::<usize>().is_ok());
    if is_place { data_type } else { format!("{}: {data_type}", field.name()) }
}

/// Spells expressions, with its own idea of what to call a column.
pub struct Speller<'a>(pub &'a dyn Fn(&Column) -> String);

impl Speller<'_> {
    pub fn spell(&self, expr: &Expr) -> String {
        if let Some(plain) = plain_arithmetic(expr) {
            return self.spell(&plain);
        }
        match expr {
            Expr::Alias(alias) => self.spell(&alias.expr),
            Expr::Column(column) => self.0(column),
            Expr::Literal(value, _) => literal(value),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                format!("{} {op} {}", self.operand(left), self.operand(right))
            }
            Expr::Negative(operand) => format!("-{}", self.operand(operand)),
            Expr::Cast(cast) => format!("CAST({} AS {})", self.spell(&cast.expr), spell_type(cast.field.data_type())),
            Expr::ScalarFunction(call) => format!("{}({})", call.name(), self.list(&call.args)),
            Expr::AggregateFunction(call) => self.aggregate(call),
            other => {
                let as_text = |part: Expr| Ok(Transformed::yes(Expr::Column(Column::from_name(self.operand(&part)))));
                other.clone().map_children(as_text).data().as_ref().unwrap_or(other).to_string()
            }
        }
    }

    /// In brackets where it would otherwise bind to its neighbours.
    pub fn operand(&self, expr: &Expr) -> String {
        let text = self.spell(expr);
        if matches!(plain_arithmetic(expr).as_ref().unwrap_or(expr), Expr::BinaryExpr(_)) {
            format!("({text})")
        } else {
            text
        }
    }

    fn list(&self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.spell(expr)).collect::<Vec<_>>().join(", ")
    }

    fn aggregate(&self, AggregateFunction { func, params }: &AggregateFunction) -> String {
        let distinct = if params.distinct { "DISTINCT " } else { "" };
        let mut text = format!("{}({distinct}{}", func.name(), self.list(&params.args));
        for (index, sort) in params.order_by.iter().enumerate() {
            text += if index == 0 { " ORDER BY " } else { ", " };
            text += &self.spell(&sort.expr);
            text += if sort.asc { "" } else { " DESC" };
            text += if sort.nulls_first { " NULLS FIRST" } else { "" };
        }
        text += if params.null_treatment == Some(NullTreatment::IgnoreNulls) { ") IGNORE NULLS" } else { ")" };
        text.extend(params.filter.iter().map(|filter| format!(" FILTER (WHERE {})", self.spell(filter))));
        text
    }
}

fn literal(value: &ScalarValue) -> String {
    match value.try_as_str() {
        Some(Some(text)) => format!("'{}'", text.replace('\'', "''")),
        _ => value.to_string(),
    }
}
