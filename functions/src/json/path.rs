//! The ways to a part of a document: `$.a[0]`, `/a/0`, a key alone, or a position.

use yokedb_ir::{Error, Result, Value};

use super::Json;
use crate::parse::{Cursor, quoted};

pub(crate) struct Path(Vec<Step>);

enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(i128),
    /// A key or an index, whichever fits.
    Token(String),
    Members,
    Elements,
}

impl Path {
    pub const WHOLE: Self = Self(Vec::new());

    pub fn of(path: &Value) -> Result<Self> {
        let Some(text) = path.as_text() else { return Ok(Self(Vec::from_iter(path.as_int().map(Step::Index)))) };
        let token = |token: &str| Step::Token(token.replace("~1", "/").replace("~0", "~"));
        Ok(Self(match text.as_bytes() {
            [] => Vec::new(),
            [b'/', ..] => text[1..].split('/').map(token).collect(),
            [b'$', ..] => match steps(Cursor(&text[1..])) {
                Some(steps) => steps,
                None if text.contains("..") || text.contains("**") => {
                    return Err(Error::unsupported("a JSON path that searches at any depth"));
                }
                None => return Err(Error::execution(format!("{} is not a JSON path", quoted(text)))),
            },
            _ => vec![Step::Key(text.to_owned())],
        }))
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Members | Step::Elements))
    }

    pub fn find<'j, 'a>(&self, document: &'j Json<'a>) -> Vec<&'j Json<'a>> {
        self.0.iter().fold(vec![document], |found, step| found.into_iter().flat_map(|it| step.take(it)).collect())
    }
}

impl Step {
    fn take<'j, 'a>(&self, from: &'j Json<'a>) -> Vec<&'j Json<'a>> {
        Vec::from_iter(match (self, from) {
            (Self::Members, Json::Object(members)) => return members.iter().map(|member| &member.1).collect(),
            (Self::Elements, Json::Array(items)) => return items.iter().collect(),
            (Self::Key(key) | Self::Token(key), Json::Object(members)) => {
                members.iter().find(|member| member.0 == *key).map(|member| &member.1)
            }
            (Self::Token(token), Json::Array(items)) => token.parse().ok().and_then(|at: usize| items.get(at)),
            (&Self::Index(at), Json::Array(items)) => {
                usize::try_from(if at < 0 { at + items.len() as i128 } else { at }).ok().and_then(|at| items.get(at))
            }
            _ => None,
        })
    }
}

/// What follows `$`.
fn steps(mut text: Cursor) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_done() {
        steps.push(if text.eat(".\"") {
            Step::Key(quoted_key(&mut text)?)
        } else if text.eat(".") {
            match text.take_while(|c| !matches!(c, '.' | '[')) {
                "" | "**" => return None,
                "*" => Step::Members,
                key => Step::Key(key.to_owned()),
            }
        } else if text.eat("[*]") {
            Step::Elements
        } else if text.eat("[#]") {
            Step::Index(i128::MAX)
        } else {
            let sign = if text.eat("[#-") || text.eat("[-") { -1 } else { text.eat("[").then_some(1)? };
            Step::Index(sign * text.number(30).filter(|_| text.eat("]"))?)
        });
    }
    Some(steps)
}

fn quoted_key(text: &mut Cursor) -> Option<String> {
    let mut key = String::new();
    loop {
        key += text.take_while(|c| !matches!(c, '"' | '\\'));
        if text.eat("\\\"") {
            key.push('"');
        } else if text.eat("\\\\") || text.eat("\\") {
            key.push('\\');
        } else {
            return text.eat("\"").then_some(key);
        }
    }
}
