//! Text to a syntax tree, which stays opaque outside this crate.

use std::fmt;
use std::sync::Arc;

use sqlparser::ast;

use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Token, TokenWithSpan, Tokenizer};
use yokedb_ir::{Error, Result, Span};

use crate::dialect::Dialect;
use crate::forms::{self, Forms};
use crate::limits::{MAX_NESTING, MAX_TOKENS, exceeded};
use crate::spelling::is_word;

/// Parses exactly one statement.
pub fn parse(sql: &str) -> Result<Parsed> {
    let dialect = Dialect::default();
    let mut tokens = Tokenizer::new(&dialect, sql).tokenize_with_location().map_err(|error| {
        let start = (error.location.line as u32, error.location.column as u32);
        Error::invalid(format!("syntax error: {}", error.message)).at(Span { start, end: (start.0, start.1 + 1) })
    })?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(exceeded("the number of tokens", MAX_TOKENS));
    }
    check_nesting(&tokens)?;
    let parameters = number_parameters(&mut tokens)?;
    let stack_bytes = (256 << 10) + tokens.iter().filter(|token| may_deepen(&token.token)).count() * 512;
    let keywords = leading_keywords(&tokens);
    let has_rowid =
        tokens.iter().any(|it| matches!(&it.token, Token::Word(word) if word.value.eq_ignore_ascii_case("rowid")));
    let copied = crate::copy::take_file(&mut tokens);
    crate::asof::mark_joins(&mut tokens);
    let (tokens, samples) = crate::clauses::arrange(crate::spelling::respell(tokens));
    let tokens = crate::frames::rearrange(tokens);
    let unread = unread_feature(&tokens);
    let spans: Vec<_> = tokens
        .iter()
        .chain(samples.iter().flat_map(|(_, tokens)| tokens))
        .chain(copied.iter().flatten())
        .map(|token| token.span)
        .collect();
    let statements = stacker::maybe_grow(stack_bytes, stack_bytes * 2, || {
        let parser = Parser::new(&dialect).with_recursion_limit(4 * MAX_NESTING);
        let statements = parser.with_tokens_with_locations(tokens).parse_statements();
        let mut forms = dialect.forms.take();
        let statements = forms.failure.take().map_or(statements, Err)?;
        for (select, tokens) in samples {
            let mut parser = Parser::new(&dialect).with_tokens_with_locations(tokens);
            forms.samples.insert(select, forms::sample(&mut parser)?);
            if parser.peek_token_ref().token != Token::EOF {
                return parser.expected_ref("ORDER BY, LIMIT or the end after a sample", parser.peek_token_ref());
            }
        }
        forms.copied = copied.map(crate::copy::parse_file).transpose()?;
        Ok((statements, forms))
    });
    let (statements, forms) = statements.map_err(|error| unread.unwrap_or_else(|| syntax_error(error, &spans)))?;
    let tree = Tree { statements, forms, keywords, has_rowid, stack_bytes };
    match tree.statements.len() {
        1 => Ok(Parsed { tree: Arc::new(tree), parameters }),
        count => Err(Error::invalid(format!("expected one statement, found {count}"))),
    }
}

/// One statement whose names are not yet resolved. Cheap to clone.
#[derive(Clone)]
pub struct Parsed {
    tree: Arc<Tree>,
    parameters: usize,
}

impl Parsed {
    /// How many values [`bind`](crate::bind) needs for its `?` or `$1`.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// Whether it is an UPDATE, a DELETE, a TRUNCATE, an ALTER TABLE, or an INSERT that resolves conflicts.
    pub fn rewrites_table(&self) -> bool {
        use ast::Statement::{AlterTable, Delete, Insert, Query, Truncate, Update};
        let mut statement = self.statement();
        if let Query(query) = statement {
            statement = crate::bind::statement_of(query).unwrap_or(statement);
        }
        matches!(statement, Update(_) | Delete(_) | Truncate(_) | AlterTable(_))
            || matches!(statement, Insert(insert) if insert.or.is_some() || insert.on.is_some())
    }

    /// Whether that word is anywhere in it.
    pub(crate) fn has_rowid(&self) -> bool {
        self.tree.has_rowid
    }

    /// The words that say what kind of statement it is.
    pub(crate) fn keywords(&self) -> &str {
        &self.tree.keywords
    }

    pub(crate) fn forms(&self) -> &Forms {
        &self.tree.forms
    }

    pub(crate) fn statement(&self) -> &ast::Statement {
        &self.tree.statements[0]
    }
}

impl fmt::Debug for Parsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parsed").field("parameters", &self.parameters).finish_non_exhaustive()
    }
}

/// A view's definition, which is bound afresh at each use. Cheap to clone.
#[derive(Clone, Debug)]
pub struct View(pub(crate) Parsed);

/// The parser builds `1 + 1 + ...` in a loop, but dropping it recurses once for each operator.
struct Tree {
    statements: Vec<ast::Statement>,
    forms: Forms,
    keywords: String,
    has_rowid: bool,
    stack_bytes: usize,
}

impl Drop for Tree {
    fn drop(&mut self) {
        stacker::maybe_grow(self.stack_bytes, self.stack_bytes * 2, || {
            self.statements.clear();
            self.forms = Forms::default();
        });
    }
}

fn leading_keywords(tokens: &[TokenWithSpan]) -> String {
    let words = tokens.iter().take(2).map_while(|token| match &token.token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => Some(word.value.to_ascii_uppercase()),
        _ => None,
    });
    words.collect::<Vec<_>>().join(" ")
}

fn may_deepen(token: &Token) -> bool {
    !matches!(token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::LParen | Token::RParen)
}

fn check_nesting(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut depth, mut brackets) = (0_usize, 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth = depth.saturating_sub(1),
            Token::Word(word) if word.keyword == Keyword::CASE => depth += 1,
            Token::Word(word) if word.keyword == Keyword::END => depth = depth.saturating_sub(1),
            _ => {}
        }
        // Each pair in `INT[][]` wraps the type before it.
        brackets += usize::from(token.token == Token::LBracket);
        if depth.max(brackets) > MAX_NESTING {
            return Err(exceeded("the depth of nesting", MAX_NESTING).at(span(token.span)));
        }
    }
    Ok(())
}

/// Rewrites every parameter as `$n`, and returns the highest number.
fn number_parameters(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let mut highest = 0;
    for token in tokens {
        let Token::Placeholder(text) = &mut token.token else { continue };
        let number = match &text[1..] {
            "" => highest + 1,
            digits => match digits.parse::<u16>() {
                Ok(number @ 1..) => number.into(),
                _ => return Err(Error::unsupported(format!("the parameter `{text}`")).at(span(token.span))),
            },
        };
        highest = highest.max(number);
        *text = format!("${number}");
    }
    Ok(highest)
}

/// A feature of DuckDB's that the parser cannot read, which explains a failure better than a syntax error does.
fn unread_feature(tokens: &[TokenWithSpan]) -> Option<Error> {
    const WORDS: &[(&[&str], &str)] =
        &[(&["ASOF"], "this form of ASOF JOIN"), (&["JOIN", "BY"], "JOIN BY"), (&["USING", "KEY"], "USING KEY")];
    (0..tokens.len()).find_map(|at| {
        let spells = |words: &[&str]| {
            words
                .iter()
                .enumerate()
                .all(|(ahead, word)| tokens.get(at + ahead).is_some_and(|it| is_word(&it.token, word)))
        };
        let (_, feature) = WORDS.iter().find(|(words, _)| spells(words))?;
        Some(Error::unsupported(feature).at(span(tokens[at].span)))
    })
}

/// The parser gives its place only as the end of its message.
fn syntax_error(error: ParserError, spans: &[tokenizer::Span]) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return exceeded("the depth of nesting", MAX_NESTING);
    };
    let located = message.rsplit_once(" at Line: ").and_then(|(text, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        let start = tokenizer::Location::new(line.parse().ok()?, column.parse().ok()?);
        Some((text, spans.iter().find(|span| span.start == start)))
    });
    let (text, place) = located.unwrap_or((&message, spans.last()));
    let text = text.replacen("Expected:", "expected", 1).replacen("found: EOF", "found the end", 1);
    Error::invalid(format!("syntax error: {}", text.replacen("found:", "found", 1))).at(place.copied().and_then(span))
}

pub(crate) fn span(span: tokenizer::Span) -> Option<Span> {
    let place = |location: tokenizer::Location| (location.line as u32, location.column as u32);
    (span.start.line > 0).then(|| Span { start: place(span.start), end: place(span.end) })
}
