//! The parser's DuckDB dialect, corrected where it reads a statement differently from DuckDB.

use std::any::TypeId;
use std::cell::RefCell;

use sqlparser::ast::{BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator};
use sqlparser::dialect::{self, DuckDbDialect, Precedence};
use sqlparser::keywords::{self, Keyword};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::forms::{self, ALIAS, Forms, METHOD, PERCENT};
use crate::lambdas;
use crate::spelling::is_any;

/// Binds tighter than comparisons, and looser than arithmetic.
const OTHER_OPERATORS: u8 = 25;
/// Binds tighter than multiplication.
const POWER: u8 = 45;

/// Words that may follow a column's name, and begin no expression.
const AFTER_NAMES: &[&str] = &[
    "AND", "AS", "ASC", "BETWEEN", "DESC", "ELSE", "END", "FROM", "GROUP", "HAVING", "IN", "IS", "LIKE", "LIMIT", "OR",
    "ORDER", "THEN", "WHEN", "WHERE",
];

#[derive(Debug, Default)]
pub(crate) struct Dialect {
    pub forms: RefCell<Forms>,
}

macro_rules! enable {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

/// `f(a = 1 AND b)` has one unnamed argument, so `=` does not name arguments here; table functions look for it.
impl dialect::Dialect for Dialect {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        DuckDbDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        DuckDbDialect.is_identifier_part(character)
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        DuckDbDialect.supports_string_literal_column_alias(explicit)
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        DuckDbDialect.supports_string_literal_table_alias(explicit)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Between | Precedence::Like => DuckDbDialect.prec_value(Precedence::Eq) + 1,
            Precedence::PgOther => OTHER_OPERATORS,
            _ => DuckDbDialect.prec_value(precedence),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat | Token::ShiftLeft | Token::ShiftRight | Token::Pipe | Token::Ampersand => {
                Some(Ok(OTHER_OPERATORS))
            }
            Token::CaretAt | Token::Overlap => Some(Ok(OTHER_OPERATORS)),
            Token::Caret => Some(Ok(POWER)),
            METHOD => Some(Ok(self.prec_value(Precedence::Period))),
            PERCENT => Some(Ok(1)),
            _ => None,
        }
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if let Some((read, text)) = forms::reader(parser) {
            let (span, failure) = (parser.peek_token_ref().span, self.forms.borrow().failure.clone());
            let form = failure.map_or_else(|| read(parser), Err);
            return Some(self.forms.borrow_mut().keep((text, span), form));
        }
        let op = match parser.peek_token_ref().token {
            _ if parser.peek_nth_token_ref(1).token == ALIAS => return Some(prefix_alias(parser)),
            Token::LBracket if lambdas::begins_comprehension(parser) => return Some(lambdas::comprehension(parser)),
            _ if is_bare_name(parser) || lambdas::begins_extraction(parser) => {
                return Some(parser.parse_identifier().map(Expr::Identifier));
            }
            Token::LParen if parser.peek_nth_token_ref(1).token == Token::RParen => {
                _ = parser.consume_tokens(&[Token::LParen, Token::RParen]);
                return Some(Ok(Expr::Tuple(Vec::new())));
            }
            Token::Minus => UnaryOperator::Minus,
            Token::Plus => UnaryOperator::Plus,
            _ => return starts_unusual_subquery(parser).then(|| parser.parse_query().map(Expr::Subquery)),
        };
        // A sign binds tighter than a power.
        parser.advance_token();
        Some(parser.parse_subexpr(POWER).map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if let Some(test) = crate::infix::parse(parser, left, precedence, &self.forms) {
            return Some(test);
        }
        let next = parser.peek_token_ref();
        if !matches!(next.token, METHOD | PERCENT | Token::CaretAt) {
            return None;
        }
        let (next, left) = match self.forms.borrow_mut().copy_operand(left) {
            Ok(left) => (parser.next_token(), Box::new(left)),
            Err(error) => return Some(Err(error)),
        };
        Some(match next.token {
            METHOD => method_call(parser, *left),
            PERCENT => Ok(Expr::Named { expr: left, name: forms::marker_name("%", next.span) }),
            _ => parser.parse_subexpr(precedence).map(|right| Expr::BinaryOp {
                left,
                op: BinaryOperator::PGStartsWith,
                right: Box::new(right),
            }),
        })
    }

    /// This also tells a list's next item from the clause after a trailing comma.
    fn is_column_alias(&self, word: &Keyword, _: &mut Parser) -> bool {
        use Keyword::{EXCLUDE, EXPLAIN, FOR, QUALIFY, USING, VALUES, VIEW, WINDOW};
        !matches!(word, FOR | QUALIFY | USING | WINDOW)
            && (matches!(word, EXCLUDE | EXPLAIN | VALUES | VIEW)
                || !keywords::RESERVED_FOR_COLUMN_ALIAS.contains(word))
    }

    fn is_table_alias(&self, word: &Keyword, _: &mut Parser) -> bool {
        use Keyword::{EXPLAIN, FORMAT, PARTITION, STRAIGHT_JOIN, VIEW};
        *word != STRAIGHT_JOIN
            && (matches!(word, EXPLAIN | FORMAT | PARTITION | VIEW)
                || !keywords::RESERVED_FOR_TABLE_ALIAS.contains(word))
    }

    fn is_table_factor(&self, word: &Keyword, _: &mut Parser) -> bool {
        use Keyword::{EXCEPT, GROUP, INTERSECT, ORDER, QUALIFY, SELECT, UNION};
        !matches!(word, EXCEPT | GROUP | INTERSECT | ORDER | QUALIFY | SELECT | UNION)
            && !keywords::RESERVED_FOR_TABLE_FACTOR.contains(word)
    }

    enable! {
        allow_extract_custom
        allow_extract_single_quotes
        support_map_literal_syntax
        supports_add_column_if_not_exists
        supports_aggregate_order_by_with_empty_args
        supports_alter_column_type_using
        supports_array_typedef_with_brackets
        supports_bitwise_shift_operators
        supports_comma_separated_trim
        supports_comparison_in_between_low_bound
        supports_create_index_with_clause
        supports_cte_materialization
        supports_dictionary_syntax
        supports_explain_with_utility_options
        supports_filter_during_aggregation
        supports_from_first_select
        supports_from_trailing_commas
        supports_insert_table_alias
        supports_install
        supports_lambda_functions
        supports_lambda_keyword_syntax
        supports_load_extension
        supports_named_fn_args_with_assignment_operator
        supports_nested_comments
        supports_notnull_operator
        supports_numeric_literal_underscores
        supports_order_by_all
        supports_select_wildcard_exclude
        supports_select_wildcard_rename
        supports_select_wildcard_replace
        supports_string_escape_constant
        supports_tilde_like_match_operator
        supports_trailing_commas
        supports_values_as_table_factor
    }
}

/// `total: a + b`.
fn prefix_alias(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_identifier()?;
    parser.advance_token();
    Ok(Expr::Named { expr: Box::new(parser.parse_expr()?), name })
}

/// `x.round(2)` is `round(x, 2)`.
fn method_call(parser: &mut Parser, first: Expr) -> Result<Expr, ParserError> {
    let name = parser.parse_identifier()?;
    let mut call = parser.parse_function(name.into())?;
    if let Expr::Function(function) = &mut call
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args.insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(first)));
    }
    parser.parse_compound_expr(call, Vec::new())
}

/// Whether a word that usually begins special syntax stands here as a column's name.
fn is_bare_name(parser: &Parser) -> bool {
    let [word, next] = parser.peek_tokens_ref().map(|token| &token.token);
    match word {
        Token::Word(word) if word.keyword == Keyword::INTERVAL => match next {
            Token::Word(_) => is_any(next, AFTER_NAMES),
            Token::LParen | Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
            Token::Minus | Token::Plus => !matches!(parser.peek_nth_token_ref(2).token, Token::Number(..)),
            _ => true,
        },
        _ => *next != Token::LParen && is_any(word, &["TRIM", "EXISTS"]),
    }
}

/// The parser knows a subquery only by SELECT or WITH, and so misses `(VALUES (1))` and `((SELECT 1) UNION ...)`.
fn starts_unusual_subquery(parser: &Parser) -> bool {
    let token = |at| &parser.token_at(at).token;
    let is = |at, keywords: &[Keyword]| matches!(token(at), Token::Word(word) if keywords.contains(&word.keyword));
    let start = parser.index();
    if start == 0 || *token(start - 1) != Token::LParen {
        return false;
    }
    let first_word = (start..).find(|&at| *token(at) != Token::LParen).unwrap_or(start);
    let lists_rows = is(first_word, &[Keyword::VALUES]) && *token(first_word + 1) == Token::LParen;
    if first_word == start || !lists_rows && !is(first_word, &[Keyword::SELECT, Keyword::WITH]) {
        return lists_rows;
    }
    let mut depth = 0;
    let close = (start..).find(|&at| {
        depth += i32::from(*token(at) == Token::LParen) - i32::from(*token(at) == Token::RParen);
        depth == 0 || *token(at) == Token::EOF
    });
    close.is_some_and(|at| is(at + 1, &[Keyword::UNION, Keyword::INTERSECT, Keyword::EXCEPT, Keyword::LIMIT]))
}
