//! Refuses SQL that would overflow a stack or take for ever to plan: first as text, then as tokens, then as a tree.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Select, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use swiftwater_engine::{Error, Result};

use super::errors::at;

const MAX_BYTES: usize = 1 << 20;
/// The parser builds `1 + 1 + ...` in a loop, but even dropping the result recurses.
const MAX_OPERATORS: usize = 4000;
/// Of brackets, subqueries and types inside one another.
pub const MAX_NESTING: usize = 50;
/// Of an expression's tree, in which each operator of a chain is a level.
const MAX_DEPTH: usize = 128;
/// `SELECT`s and the things that they read, each of which may add a level to the plan.
const MAX_RELATIONS: usize = 128;
/// The same, once each use of a `WITH` entry is written out. Entries that use the one before twice double it.
const MAX_RELATIONS_WRITTEN_OUT: usize = 1024;

pub fn check_text(sql: &str) -> Result<()> {
    if sql.len() > MAX_BYTES { Err(too_big(format!("is longer than {MAX_BYTES} bytes"))) } else { Ok(()) }
}

pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut operators, mut brackets, mut nested_types) = (0, 0_usize, 0);
    let mut previous = &Token::EOF;
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => brackets += 1,
            Token::RParen | Token::RBracket | Token::RBrace => brackets = brackets.saturating_sub(1),
            Token::Comma | Token::Period | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            _ => operators += 1,
        }
        let is_container = is_keyword(previous, Keyword::ARRAY) || is_keyword(previous, Keyword::STRUCT);
        if (previous, token) == (&Token::RBracket, &Token::LBracket) || (is_container && *token == Token::Lt) {
            nested_types += 1;
        }
        if brackets.max(nested_types) > MAX_NESTING {
            return Err(at(span.start.line, span.start.column, too_nested()));
        }
        previous = token;
    }
    if operators > MAX_OPERATORS {
        return Err(too_big(format!("has more than {MAX_OPERATORS} operators and keywords")));
    }
    Ok(())
}

pub fn is_keyword(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword)
}

pub fn check_tree(tree: &impl Visit) -> Result<()> {
    tree.visit(&mut Size::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Size {
    depth: usize,
    relations: usize,
    written_out: usize,
    /// The queries being visited, innermost last.
    open: Vec<OpenQuery>,
    /// What each `WITH` entry adds to `written_out`.
    weights: HashMap<String, usize>,
}

struct OpenQuery {
    written_out_before: usize,
    /// The names of its `WITH` entries still to come. They are the first queries inside it.
    entries: VecDeque<String>,
}

impl Size {
    fn add_relation(&mut self) -> ControlFlow<Error> {
        self.relations += 1;
        self.written_out += 1;
        if self.relations > MAX_RELATIONS {
            return ControlFlow::Break(too_big(format!("has more than {MAX_RELATIONS} SELECTs and tables")));
        }
        ControlFlow::Continue(())
    }
}

impl Visitor for Size {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let entries = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone());
        self.open.push(OpenQuery { written_out_before: self.written_out, entries: entries.collect() });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Error> {
        if let Some(OpenQuery { written_out_before, .. }) = self.open.pop()
            && let Some(name) = self.open.last_mut().and_then(|outer| outer.entries.pop_front())
        {
            self.weights.insert(name, self.written_out - written_out_before);
            self.written_out = written_out_before;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Error> {
        self.written_out += name.0.last().and_then(|name| self.weights.get(&name.as_ident()?.value)).unwrap_or(&0);
        if self.written_out > MAX_RELATIONS_WRITTEN_OUT {
            let how =
                format!("has more than {MAX_RELATIONS_WRITTEN_OUT} SELECTs and tables once `WITH` is written out");
            return ControlFlow::Break(too_big(how));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return ControlFlow::Break(too_big(format!("has an expression more than {MAX_DEPTH} operators deep")));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &Select) -> ControlFlow<Error> {
        self.add_relation()
    }

    fn pre_visit_table_factor(&mut self, _: &TableFactor) -> ControlFlow<Error> {
        self.add_relation()
    }
}

pub fn too_nested() -> Error {
    too_big(format!("is nested more than {MAX_NESTING} levels deep"))
}

fn too_big(how: String) -> Error {
    Error::invalid(format!("the SQL {how}")).with_help("simplify it: `IN (...)` or a join can replace a long chain")
}
