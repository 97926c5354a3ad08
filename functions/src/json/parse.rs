//! Text to a tree. As in DuckDB, `NaN`, `Infinity` and a comma before a closing bracket are allowed.

use std::borrow::Cow;

use super::Json;
use crate::parse::Cursor;

const MAX_DEPTH: usize = 500;

pub(super) fn document(text: &str) -> Option<Json<'_>> {
    let mut text = Cursor(text);
    value(&mut text, 0).filter(|_| next(&mut text).is_none())
}

fn value<'a>(text: &mut Cursor<'a>, depth: usize) -> Option<Json<'a>> {
    match next(text).filter(|_| depth <= MAX_DEPTH)? {
        '"' => string(text).map(Json::String),
        '[' => items(text, "]", |text| value(text, depth + 1)).map(Json::Array),
        '{' => {
            let member = |text: &mut Cursor<'a>| {
                let key = string(text).filter(|_| take(text, ":"))?;
                Some((key, value(text, depth + 1)?))
            };
            items(text, "}", member).map(Json::Object)
        }
        _ => match text.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.')) {
            "null" => Some(Json::Null),
            word @ ("true" | "false") => Some(Json::Boolean(word == "true")),
            word => is_number(word).then(|| Json::Number(word.into())),
        },
    }
}

/// The opening bracket comes next.
fn items<'a, T>(text: &mut Cursor<'a>, close: &str, item: impl Fn(&mut Cursor<'a>) -> Option<T>) -> Option<Vec<T>> {
    let mut all = Vec::new();
    text.0 = &text.0[1..];
    while !take(text, close) {
        all.push(item(text)?);
        if !take(text, ",") && !text.0.starts_with(close) {
            return None;
        }
    }
    Some(all)
}

fn string<'a>(text: &mut Cursor<'a>) -> Option<Cow<'a, str>> {
    next(text).filter(|&first| first == '"')?;
    let mut is_escaped = true;
    let end = text.0.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    })?;
    let (whole, rest) = text.0.split_at(end + 1);
    text.0 = rest;
    match whole.bytes().any(|byte| byte == b'\\' || byte < b' ') {
        true => serde_json::from_str::<String>(whole).ok().map(Cow::Owned),
        false => Some(whole[1..end].into()),
    }
}

fn is_number(word: &str) -> bool {
    let mut word = Cursor(word.strip_prefix('-').unwrap_or(word));
    if ["nan", "inf", "infinity"].iter().any(|name| name.eq_ignore_ascii_case(word.0)) {
        return true;
    }
    let has_whole = matches!(word.digits().as_bytes(), [_] | [b'1'..=b'9', ..]);
    let has_fraction = !word.eat(".") || !word.digits().is_empty();
    let has_exponent = !word.eat("e") || {
        word.sign();
        !word.digits().is_empty()
    };
    has_whole && has_fraction && has_exponent && word.is_done()
}

/// The next character that is not white space.
fn next(text: &mut Cursor) -> Option<char> {
    text.take_while(|c| matches!(c, ' ' | '\t' | '\n' | '\r'));
    text.0.chars().next()
}

fn take(text: &mut Cursor, mark: &str) -> bool {
    next(text).is_some() && text.eat(mark)
}
