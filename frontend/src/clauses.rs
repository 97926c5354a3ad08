//! A pass over the tokens that knows which clause each is in, and puts DuckDB's syntax where the parser can read it.
//!
//! Tokens keep their places in the text, and one that is added takes the place of the token that called for it.

use std::collections::VecDeque;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Word};

use crate::forms::{self, ALIAS, METHOD, PERCENT, RELATION, STAR};
use crate::spelling::{is_any, is_word};

/// Words that begin a query, and that the parser does not know to.
const QUERY_FORMS: &[&str] =
    &["DESCRIBE", "DESC", "SHOW", "SUMMARIZE", "PIVOT", "PIVOT_WIDER", "UNPIVOT", "PIVOT_LONGER"];
const AFTER_STAR: &[&str] =
    &["EXCLUDE", "REPLACE", "RENAME", "LIKE", "ILIKE", "GLOB", "SIMILAR", "NOT", "COLUMNS", "AS"];
/// Types that are keywords to the parser alone. DuckDB names a cast's column with the type as it was typed.
const PLAIN_TYPES: &[&str] = &[
    "BOOL",
    "DATE",
    "DATETIME",
    "DOUBLE",
    "FLOAT4",
    "FLOAT8",
    "HUGEINT",
    "INT2",
    "INT4",
    "INT8",
    "STRING",
    "TEXT",
    "TIMESTAMPTZ",
    "TINYINT",
    "UBIGINT",
    "USMALLINT",
    "UTINYINT",
];
const SET_OPERATORS: &[&str] = &["UNION", "INTERSECT", "EXCEPT"];

/// The tokens after each USING SAMPLE, by the place of its SELECT.
pub(crate) type Samples = Vec<(Location, Vec<TokenWithSpan>)>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Clause {
    /// A query may begin here.
    #[default]
    Start,
    Items,
    From,
    Limit,
    Rest,
    /// These parentheses hold no query, as in `extract(year FROM day)`.
    Other,
}

/// Where the tokens of one pair of parentheses have got to.
#[derive(Default)]
struct Level {
    clause: Clause,
    select: Option<Location>,
    /// The position of a `SELECT *` that was added before FROM, and that a later SELECT takes back.
    added: Option<usize>,
    /// The `b` of `FROM b: a`, and where the relation that it follows begins.
    alias: Option<(TokenWithSpan, usize)>,
}

#[derive(Default)]
struct Pass {
    unread: VecDeque<TokenWithSpan>,
    written: Vec<TokenWithSpan>,
    level: Level,
    outer: Vec<Level>,
    samples: Samples,
}

pub(crate) fn arrange(tokens: Vec<TokenWithSpan>) -> (Vec<TokenWithSpan>, Samples) {
    let mut pass = Pass { written: Vec::with_capacity(tokens.len()), unread: tokens.into(), ..Pass::default() };
    while let Some(token) = pass.unread.pop_front() {
        pass.place_alias(&token.token);
        pass.token(token);
    }
    pass.place_alias(&Token::EOF);
    pass.written.retain(|token| token.token != Token::EOF);
    (pass.written, pass.samples)
}

impl Pass {
    fn before(&self, back: usize) -> &Token {
        self.written.get(self.written.len().wrapping_sub(back)).map_or(&Token::EOF, |token| &token.token)
    }

    fn after(&self, ahead: usize) -> &Token {
        self.unread.get(ahead - 1).map_or(&Token::EOF, |token| &token.token)
    }

    fn add(&mut self, tokens: impl IntoIterator<Item = Token>, cause: &TokenWithSpan) {
        self.written.extend(tokens.into_iter().map(|token| TokenWithSpan::new(token, cause.span)));
    }

    fn token(&mut self, mut next: TokenWithSpan) {
        let clause = self.level.clause;
        let is_literal = matches!(self.after(1), Token::SingleQuotedString(_))
            && is_word(&next.token, "DATE")
            && !matches!(self.before(1), Token::DoubleColon | Token::Period);
        match &next.token {
            Token::LParen => self.open(self.clause_in_parentheses()),
            Token::LBracket | Token::LBrace => self.open(Clause::Other),
            Token::RParen | Token::RBracket | Token::RBrace => self.level = self.outer.pop().unwrap_or_default(),
            Token::Colon if clause == Clause::Items => next.token = ALIAS,
            Token::Colon if clause == Clause::From && self.level.alias.is_none() => {
                self.level.alias = self.written.pop().map(|alias| (alias, self.written.len()));
                return;
            }
            Token::Period if clause != Clause::Start && self.begins_method() => next.token = METHOD,
            Token::Mul => self.star(&mut next),
            token if clause == Clause::Limit && self.ends_percentage(token) => next.token = PERCENT,
            Token::Word(word) if is_literal || self.is_plain_type(&next.token) => {
                next.token = Token::Word(Word { keyword: Keyword::NoKeyword, ..word.clone() });
                // `DATE '2026-01-01'` is a cast too.
                if let Some(text) = self.unread.pop_front_if(|_| is_literal) {
                    self.written.push(text);
                    self.add([Token::DoubleColon], &next);
                }
            }
            Token::Word(word) if word.quote_style.is_none() && !self.is_name_next() => return self.word(next),
            _ => {}
        }
        self.written.push(next);
    }

    fn word(&mut self, mut next: TokenWithSpan) {
        let Token::Word(word) = &next.token else { return };
        let keywords = |words: &'static [&str]| words.iter().map(|word| Token::make_keyword(word));
        let select_all = || [Token::make_keyword("SELECT"), Token::Mul];
        match (word.keyword, self.level.clause) {
            (Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT, _) => self.level = Level::default(),
            (Keyword::LIMIT, _) => self.level.clause = Clause::Limit,
            (_, Clause::Other) => {}
            (Keyword::RETURNING, _) => self.level.clause = Clause::Items,
            (Keyword::SELECT, _) => {
                if let Some(at) = self.level.added.take() {
                    self.written[at..at + 2].iter_mut().for_each(|added| added.token = Token::EOF);
                }
                (self.level.clause, self.level.select) = (Clause::Items, Some(next.span.start));
            }
            (Keyword::FROM, _) if is_word(self.before(1), "DISTINCT") => {}
            (Keyword::FROM, Clause::Start) => {
                let (select, added) = (Some(next.span.start), Some(self.written.len()));
                self.level = Level { clause: Clause::From, select, added, alias: None };
                self.add(select_all(), &next);
            }
            (Keyword::FROM, _) => self.level.clause = Clause::From,
            (Keyword::TABLE, Clause::Start) if self.outer.is_empty() && self.defines_macro() => {}
            (Keyword::TABLE, Clause::Start) if self.is_query_next() => {
                self.add(select_all(), &next);
                (next.token, self.level.clause) = (Token::make_keyword("FROM"), Clause::From);
            }
            (Keyword::DESC, Clause::Start) if !self.is_query_next() => {}
            (_, Clause::Start) if is_any(&next.token, QUERY_FORMS) => {
                let relation = [Token::make_keyword("FROM"), forms::marker(&word.value)];
                self.add(select_all().into_iter().chain(relation).chain(keywords(&["TABLESAMPLE"])), &next);
                self.add([RELATION], &next);
                let describes = is_any(&next.token, &QUERY_FORMS[..4]);
                self.level.clause = match describes {
                    true if is_word(self.after(1), "TABLES") => Clause::Rest,
                    true => Clause::Start,
                    false => Clause::From,
                };
            }
            (Keyword::DELETE | Keyword::UPDATE | Keyword::COPY, Clause::Start) => self.level.clause = Clause::Rest,
            (Keyword::PIVOT | Keyword::UNPIVOT | Keyword::TABLESAMPLE, Clause::From) => {
                self.add(keywords(&["TABLESAMPLE"]).chain([RELATION]), &next);
            }
            (Keyword::BY, Clause::Start) if self.unread.pop_front_if(|it| is_word(&it.token, "POSITION")).is_some() => {
                return;
            }
            (Keyword::USING, _) if self.lift_sample() => return,
            (Keyword::GROUP, _) if is_word(self.before(1), "WITHIN") => {}
            (
                Keyword::WHERE | Keyword::GROUP | Keyword::HAVING | Keyword::QUALIFY | Keyword::WINDOW | Keyword::ORDER,
                _,
            ) => self.level.clause = Clause::Rest,
            _ => {}
        }
        self.written.push(next);
    }

    fn defines_macro(&self) -> bool {
        let mut words = self.written.iter().take(5).map(|token| &token.token);
        let kind = words.find(|word| !is_any(word, &["CREATE", "OR", "REPLACE", "TEMP", "TEMPORARY"]));
        kind.is_some_and(|kind| is_word(kind, "MACRO"))
    }

    fn is_plain_type(&self, word: &Token) -> bool {
        let (before, after) = (self.before(1), self.after(1));
        let is_type = *before == Token::DoubleColon || is_word(before, "AS") && *after == Token::RParen;
        is_type && is_any(word, PLAIN_TYPES) && *after != Token::LParen && !is_word(after, "PRECISION")
    }

    /// Whether the next word is a name, whatever it spells.
    fn is_name_next(&self) -> bool {
        matches!(self.before(1), &Token::Period | &METHOD)
            || self.level.clause != Clause::Start && is_word(self.before(1), "AS")
    }

    fn is_query_next(&self) -> bool {
        let before = self.before(1);
        matches!(before, Token::EOF | Token::LParen)
            || [&["AS", "ALL", "EXPLAIN", "ANALYZE"], SET_OPERATORS, QUERY_FORMS].iter().any(|it| is_any(before, it))
    }

    fn open(&mut self, clause: Clause) {
        self.outer.push(std::mem::replace(&mut self.level, Level { clause, ..Level::default() }));
    }

    fn clause_in_parentheses(&self) -> Clause {
        let (before, first) = (self.before(1), self.after(1));
        let opens_query = is_any(first, &["SELECT", "FROM", "WITH", "TABLE"]) || is_any(first, QUERY_FORMS);
        let opens_join = matches!(before, Token::Comma | Token::LParen) || is_any(before, &["FROM", "JOIN"]);
        match self.level.clause {
            _ if opens_query && !is_word(before, "TRIM") => Clause::Start,
            Clause::From if opens_join => Clause::From,
            _ => Clause::Other,
        }
    }

    /// Writes a prefix alias once its relation, a name or a call or a subquery, has ended.
    fn place_alias(&mut self, next: &Token) {
        let Some((_, start)) = self.level.alias else { return };
        let goes_on = self.written.len() == start
            || matches!(next, Token::LParen | Token::Period)
            || *self.before(1) == Token::Period
            || is_word(self.before(1), "LATERAL");
        if let Some((alias, _)) = self.level.alias.take_if(|_| !goes_on) {
            self.add([Token::make_keyword("AS")], &alias);
            self.written.push(alias);
        }
    }

    fn begins_method(&self) -> bool {
        matches!((self.after(1), self.after(2)), (Token::Word(_), Token::LParen))
            && !is_any(self.before(1), &["main", "pg_catalog"])
    }

    fn ends_percentage(&self, token: &Token) -> bool {
        let ends = matches!(self.after(1), Token::EOF | Token::RParen | Token::SemiColon);
        (*token == Token::Mod || is_word(token, "PERCENT")) && (ends || is_word(self.after(1), "OFFSET"))
    }

    /// Marks a `*` or `t.*` that has clauses of its own, which the parser would otherwise read by itself.
    fn star(&mut self, star: &mut TokenWithSpan) {
        if is_any(self.after(1), AFTER_STAR) {
            let qualifiers = (0..3).take_while(|at| *self.before(2 * at + 1) == Token::Period).count();
            let before = self.before(2 * qualifiers + 1);
            if matches!(before, Token::Comma | Token::LParen) || is_any(before, &["SELECT", "DISTINCT", "ALL", "ON"]) {
                self.written.insert(self.written.len() - 2 * qualifiers, TokenWithSpan::new(STAR, star.span));
            }
        } else if is_word(self.before(1), "BY") && *self.after(1) != Token::Comma && self.level.clause != Clause::Other
        {
            star.token = Token::make_keyword("ALL");
        }
    }

    /// Takes out the rest of a USING SAMPLE clause, if this is one.
    fn lift_sample(&mut self) -> bool {
        let has_size = matches!(self.after(2), Token::Number(..) | Token::LParen) || *self.after(3) == Token::LParen;
        let Some(select) = self.level.select.filter(|_| is_word(self.after(1), "SAMPLE") && has_size) else {
            return false;
        };
        let mut depth = 0;
        let length = self.unread.iter().map(|token| &token.token).take_while(|token| {
            depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
            let ends = is_any(token, SET_OPERATORS) || is_any(token, &["ORDER", "LIMIT", "OFFSET", "FETCH"]);
            depth >= 0 && !ends && **token != Token::SemiColon
        });
        let length = length.count();
        self.samples.push((select, self.unread.drain(..length).skip(1).collect()));
        self.level.select = None;
        true
    }
}
