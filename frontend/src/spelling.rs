//! Replaces spellings of DuckDB's that the parser cannot read by ones that it can, in the same places.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// Words that begin other dialects' clauses and operators, and are names to DuckDB. CUBE and ROLLUP are read as calls.
const PLAIN_WORDS: &[Keyword] = {
    use Keyword::*;
    &[
        CLUSTER,
        CONNECT,
        CUBE,
        DISTRIBUTE,
        DIV,
        MATCH,
        MATCH_CONDITION,
        MATCH_RECOGNIZE,
        MEMBER,
        MINUS,
        OPEN,
        OPERATOR,
        OUTPUT,
        PREWHERE,
        REGEXP,
        RLIKE,
        ROLLUP,
        SAMPLE,
        SETTINGS,
        SORT,
        START,
        STRAIGHT_JOIN,
        TOP,
        XOR,
    ]
};

pub(crate) fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut written: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for mut next in tokens {
        if let Token::Word(word) = &mut next.token
            && PLAIN_WORDS.contains(&word.keyword)
        {
            word.keyword = Keyword::NoKeyword;
        }
        let keywords =
            |words: &'static [&str]| words.iter().map(|word| TokenWithSpan::new(Token::make_keyword(word), next.span));
        match (&mut written[..], &next.token) {
            ([.., star], Token::Mul) if star.token == Token::Mul && star.span.end == next.span.start => {
                *star = TokenWithSpan::new(Token::Caret, star.span.union(&next.span));
            }
            ([.., before], word)
                if is_word(word, "ISNULL") && before.token != Token::Period && !is_word(&before.token, "AS") =>
            {
                written.extend(keywords(&["IS", "NULL"]));
            }
            ([.., star], word) if star.token == Token::Mul && is_word(word, "EXCEPT") => {
                written.extend(keywords(&["EXCLUDE"]));
            }
            ([.., grouping, sets], Token::LParen)
                if is_word(&grouping.token, "GROUPING") && is_word(&sets.token, "SETS") =>
            {
                grouping.token = crate::forms::marker("GROUPING SETS");
                *sets = next;
            }
            // The parser knows the making of a macro and the dropping of a function.
            ([create, kinds @ ..], word)
                if is_word(word, "FUNCTION")
                    && is_word(&create.token, "CREATE")
                    && kinds.iter().all(|it| is_any(&it.token, &["OR", "REPLACE", "TEMP", "TEMPORARY"])) =>
            {
                written.extend(keywords(&["MACRO"]));
            }
            ([drop], word) if is_word(&drop.token, "DROP") && is_word(word, "MACRO") => {
                written.extend(keywords(&["FUNCTION"]));
            }
            ([drop, kind], word)
                if is_word(&drop.token, "DROP") && is_word(&kind.token, "FUNCTION") && is_word(word, "TABLE") => {}
            ([set, kind], Token::Word(_))
                if is_any(&set.token, &["SET", "RESET"]) && is_word(&kind.token, "VARIABLE") =>
            {
                kind.token = crate::forms::marker("VARIABLE");
                written.extend([TokenWithSpan::new(Token::Period, next.span), next]);
            }
            ([pragma], word) if is_word(&pragma.token, "PRAGMA") && is_word(word, "table_info") => {
                pragma.token = Token::make_keyword("FROM");
                written.push(TokenWithSpan::new(Token::make_word("pragma_table_info", None), next.span));
            }
            ([pragma], word) if is_word(&pragma.token, "PRAGMA") && is_word(word, "show_tables") => {
                pragma.token = Token::make_keyword("SHOW");
                written.extend(keywords(&["TABLES"]));
            }
            // The parser has no positional join, and DuckDB has no straight one.
            ([.., kind], join) if is_word(&kind.token, "POSITIONAL") && is_word(join, "JOIN") => {
                kind.token = Token::make_keyword("STRAIGHT_JOIN");
            }
            // `sum(x) FILTER (x > 0)`.
            ([.., call, filter, open], first)
                if (&call.token, &open.token) == (&Token::RParen, &Token::LParen)
                    && is_word(&filter.token, "FILTER")
                    && !is_word(first, "WHERE") =>
            {
                written.extend(keywords(&["WHERE"]));
                written.push(next);
            }
            _ => written.push(next),
        }
    }
    written
}

pub(crate) fn is_any(token: &Token, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(token, word))
}

pub(crate) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}
