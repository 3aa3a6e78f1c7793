//! SQL text into a syntax tree.

use datafusion::sql::sqlparser::ast::{Query, SelectItem, Statement, Visit};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use swiftwater_engine::{Error, Result};
use swiftwater_operators::functions::TimeFunction;

use super::errors::{MAX_MESSAGE_CHARS, at, shorten};
use super::limits::{self, MAX_NESTING, is_keyword, too_nested};
use super::star::STAR;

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
    limits::check_text(sql)?;
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(syntax_error)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    limits::check_tokens(&tokens)?;
    respell(&mut tokens);
    mark_within_watermark(&mut tokens);

    // A level of nesting can take the parser two steps, and ours is the limit that should be met first.
    let parser = Parser::new(&GenericDialect).with_recursion_limit(2 * MAX_NESTING + 4);
    let mut parser = parser.with_tokens_with_locations(tokens);
    let tree = rule(&mut parser).map_err(syntax_error)?;
    parser.expect_token(&Token::EOF).map_err(syntax_error)?;
    limits::check_tree(&tree).map(|()| tree)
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

/// Makes `DISTINCT ON (id) WITHIN WATERMARK` read `DISTINCT ON (id, within_watermark())`.
fn mark_within_watermark(tokens: &mut Vec<TokenWithSpan>) {
    let is_clause = |run: &[TokenWithSpan]| {
        run[0].token == Token::RParen
            && is_keyword(&run[1].token, Keyword::WITHIN)
            && matches!(&run[2].token, Token::Word(word) if word.value.eq_ignore_ascii_case("watermark"))
    };
    while let Some(index) = tokens.windows(3).position(is_clause) {
        let (name, span) = (Token::make_word(TimeFunction::WithinWatermark.name(), None), tokens[index + 1].span);
        let mark = [Token::Comma, name, Token::LParen, Token::RParen, Token::RParen];
        tokens.splice(index..index + 3, mark.map(|token| TokenWithSpan::new(token, span)));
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
