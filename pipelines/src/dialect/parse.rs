//! SQL text into a syntax tree that is small enough to be walked by recursion.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, SelectItem, Statement, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use swiftwater_engine::{Error, Result};

use super::errors::{MAX_MESSAGE_CHARS, at, shorten};
use super::star::STAR;

const MAX_BYTES: usize = 1 << 20;
/// The parser builds `1 + 1 + ...` in a loop, but even dropping the result recurses.
const MAX_OPERATORS: usize = 4000;
/// Of brackets, subqueries and types inside one another.
const MAX_NESTING: usize = 50;
/// Of an expression's tree, in which each operator of a chain is a level.
const MAX_DEPTH: usize = 128;
/// `SELECT`s and the things that they read, each of which may add a level to the plan.
const MAX_RELATIONS: usize = 128;

pub fn query(sql: &str) -> Result<Box<Query>> {
    let mut statements = parse(sql, |parser| parser.parse_statements())?;
    match (statements.pop(), statements.len()) {
        (Some(Statement::Query(query)), 0) => Ok(query),
        (None, _) => Err(Error::invalid("the SQL is empty")),
        (Some(_), 0) => Err(only_queries()),
        (Some(_), others) => Err(Error::invalid(format!("expected one query, found {} statements", others + 1))),
    }
}

pub fn select_item(sql: &str) -> Result<SelectItem> {
    parse(sql, |parser| parser.parse_select_item())
}

pub fn only_queries() -> Error {
    Error::invalid("only a query (`SELECT ...`) is allowed here")
        .with_help("sources, views and sinks are declared in the pipeline, and a flow's target says where rows go")
}

fn parse<T: Visit>(sql: &str, rule: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    if sql.len() > MAX_BYTES {
        return Err(too_big(format!("is longer than {MAX_BYTES} bytes")));
    }
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(syntax_error)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    check_size(&tokens)?;
    respell(&mut tokens);

    // A level of nesting can take the parser two steps, and ours is the limit that should be met first.
    let parser = Parser::new(&GenericDialect).with_recursion_limit(2 * MAX_NESTING + 4);
    let mut parser = parser.with_tokens_with_locations(tokens);
    let tree = rule(&mut parser).map_err(syntax_error)?;
    parser.expect_token(&Token::EOF).map_err(syntax_error)?;
    tree.visit(&mut Size::default()).break_value().map_or(Ok(tree), Err)
}

fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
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

/// Turns two things that Spark's users write, and the parser does not know, into names.
fn respell(tokens: &mut [TokenWithSpan]) {
    for index in 1..tokens.len() {
        let (before, token) = (&tokens[index - 1].token, &tokens[index].token);
        let opens_struct =
            index > 1 && *before == Token::LParen && is_keyword(&tokens[index - 2].token, Keyword::STRUCT);
        tokens[index].token = match token {
            // Kafka's column, which would end the list in `SELECT key, offset`.
            Token::Word(word) if word.keyword == Keyword::OFFSET && *before == Token::Comma => {
                Token::make_word(&word.value, Some('"'))
            }
            Token::Mul if opens_struct => Token::make_word(STAR, Some('"')),
            _ => continue,
        };
    }
}

fn is_keyword(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword)
}

#[derive(Default)]
struct Size {
    depth: usize,
    relations: usize,
}

impl Size {
    fn add_relation(&mut self) -> ControlFlow<Error> {
        self.relations += 1;
        if self.relations > MAX_RELATIONS {
            return ControlFlow::Break(too_big(format!("has more than {MAX_RELATIONS} SELECTs and tables")));
        }
        ControlFlow::Continue(())
    }
}

impl Visitor for Size {
    type Break = Error;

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

fn syntax_error(error: impl Into<ParserError>) -> Error {
    let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error.into() else {
        return too_nested();
    };
    let split = || {
        let (cause, place) = message.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((cause, line.parse().ok()?, column.parse().ok()?))
    };
    let (cause, line, column) = split().unwrap_or((&message, 0, 0));
    let cause = cause.replace("Expected:", "expected").replace("found:", "found").replace("EOF", "the end");
    at(line, column, Error::invalid(format!("syntax error: {}", shorten(&cause, MAX_MESSAGE_CHARS))))
}

fn too_nested() -> Error {
    too_big(format!("is nested more than {MAX_NESTING} levels deep"))
}

fn too_big(how: String) -> Error {
    Error::invalid(format!("the SQL {how}")).with_help("simplify it: `IN (...)` or a join can replace a long chain")
}
