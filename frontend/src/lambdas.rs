//! List comprehensions, and the arrow that is a lambda's only where a function takes one.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, Ident, OneOrManyWithParens};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

use crate::forms::METHOD;
use crate::spelling::{is_any, is_word};

const TAKERS: &[&str] = &[
    "list_transform",
    "array_transform",
    "list_apply",
    "array_apply",
    "apply",
    "list_filter",
    "array_filter",
    "filter",
    "columns",
];

/// How far from an arrow its call is looked for.
const MAX_ARGUMENT_TOKENS: usize = 2000;

/// Whether a name comes next that has JSON's `->` after it.
pub(crate) fn begins_extraction(parser: &Parser) -> bool {
    let token = |at: usize| &parser.token_at(at).token;
    let (start, mut depth) = (parser.index(), 0);
    if !matches!(parser.peek_tokens_ref().map(|it| &it.token), [Token::Word(_), Token::Arrow]) {
        return false;
    }
    let open = (start.saturating_sub(MAX_ARGUMENT_TOKENS)..start).rev().find(|&at| {
        depth += nesting(token(at));
        depth > 0
    });
    let is_lambda = |open: usize| {
        let (function, is_method) = (token(open.wrapping_sub(1)), *token(open.wrapping_sub(2)) == METHOD);
        let is_first = open + 1 == start && (is_method || is_word(function, "columns"));
        is_any(function, TAKERS) && (is_first || *token(start - 1) == Token::Comma)
    };
    !open.is_some_and(is_lambda)
}

pub(crate) fn begins_comprehension(parser: &Parser) -> bool {
    let mut depth = 0;
    let mut inside = (parser.index()..).map(|at| &parser.token_at(at).token).map_while(|token| {
        depth += nesting(token);
        (depth > 0 && *token != Token::EOF && (depth, token) != (1, &Token::Comma)).then_some((depth, token))
    });
    parser.peek_token_ref().token == Token::LBracket && inside.any(|(depth, token)| depth == 1 && is_word(token, "FOR"))
}

/// `[x * 2 FOR x IN list IF x > 0]` filters and then transforms.
pub(crate) fn comprehension(parser: &mut Parser) -> Result<Expr, ParserError> {
    let place = parser.next_token().span;
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::FOR)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_keyword_is(Keyword::IN)?;
    let mut list = parser.parse_expr()?;
    // A filter would change the positions that a second name counts.
    if names.len() == 1 && parser.parse_keyword(Keyword::IF) {
        list = with_lambda("list_filter", place, list, &names, parser.parse_expr()?);
    }
    parser.expect_token(&Token::RBracket)?;
    parser.parse_compound_expr(with_lambda("list_apply", place, list, &names, value), Vec::new())
}

fn with_lambda(function: &str, place: Span, list: Expr, names: &[Ident], body: Expr) -> Expr {
    let parameters = names.iter().map(|name| ast::LambdaFunctionParameter { name: name.clone(), data_type: None });
    let (params, syntax) = (OneOrManyWithParens::Many(parameters.collect()), ast::LambdaSyntax::LambdaKeyword);
    let lambda = Expr::Lambda(ast::LambdaFunction { params, body: body.into(), syntax });
    let args = [list, lambda].map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).into();
    Expr::Function(ast::Function {
        name: Ident::with_span(place, function).into(),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn nesting(token: &Token) -> i32 {
    match token {
        Token::LParen | Token::LBracket | Token::LBrace => 1,
        Token::RParen | Token::RBracket | Token::RBrace => -1,
        _ => 0,
    }
}
