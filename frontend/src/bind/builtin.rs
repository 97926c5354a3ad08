//! Functions that only the binder can answer, because they ask about the statement or stand for other expressions.

use std::hash::{BuildHasher, RandomState};
use std::time::UNIX_EPOCH;

use yokedb_ir::{DataType, Error, Expr, Result, Value, Zone};

use super::Binder;
use super::call::call;
use super::expr::text;
use super::types::{constant_value, convert};
use crate::plan::expr::{bigint, cast};

/// The subject of each in the manual, its names, and whether it needs a host call.
pub const BUILTINS: &[(&str, &[&str], bool)] = &[
    ("General", &["coalesce", "ifnull"], false),
    ("General", &["nullif"], false),
    ("General", &["if"], false),
    ("General", &["try"], true),
    ("General", &["typeof"], false),
    ("General", &["current_setting"], false),
    ("General", &["getvariable"], false),
    ("General", &["current_database", "current_catalog"], false),
    ("General", &["current_schema"], false),
    ("General", &["version"], false),
    ("Numbers", &["random"], false),
    ("Formats and BLOBs", &["uuid", "uuidv4", "gen_random_uuid"], false),
    ("Dates and times", &["now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"], false),
    ("Dates and times", &["today", "current_date"], false),
    ("Dates and times", &["localtimestamp", "current_localtimestamp"], false),
    ("Dates and times", &["localtime", "current_localtime"], false),
    ("Dates and times", &["ago"], false),
    ("Dates and times", &["date"], false),
    ("Lists", &["unnest", "unlist"], true),
    ("Lists", &["list_transform", "array_transform", "list_apply", "array_apply", "apply"], true),
    ("Lists", &["list_filter", "array_filter", "filter"], true),
    ("Lists", &["generate_subscripts"], true),
    ("Lists", &["list_aggregate", "list_aggr", "array_aggregate", "array_aggr"], true),
    ("Patterns", &["regexp_split_to_table"], true),
];

/// The first of a builtin's names.
pub(super) fn find(name: &str) -> Option<&'static str> {
    BUILTINS.iter().find(|(_, names, _)| names.contains(&name)).map(|(_, names, _)| names[0])
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().flat_map(|(_, names, _)| names.iter().copied())
}

impl Binder<'_> {
    /// Calls a builtin or a function of the registry.
    pub(super) fn scalar(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        match (find(name).unwrap_or(name), &mut arguments[..]) {
            ("typeof", [value]) => Ok(opaque(text(&value.ty.to_string()))),
            ("current_setting", [setting]) => match constant_text(setting) {
                Some(setting) if setting == "timezone" => Ok(opaque(text(Zone::session().name()))),
                _ => Err(Error::unsupported("`current_setting` of anything but 'TimeZone'")),
            },
            ("getvariable", [name]) => match constant_text(name) {
                Some(name) => Ok(self.variable(&name)),
                None => Err(Error::invalid("a variable's name must be a constant")),
            },
            ("current_database", []) => Ok(opaque(text("memory"))),
            ("current_schema", []) => Ok(opaque(text("main"))),
            ("version", []) => Ok(opaque(text(concat!("v", env!("CARGO_PKG_VERSION"))))),
            ("try", [body]) => Ok(super::closure::attempt(body)),
            ("random", []) => self.drawn("random for row"),
            ("uuid", []) => self.drawn("uuid for row"),
            ("now", []) => Ok(self.now()),
            ("today", []) => Ok(cast(self.now(), DataType::Date)),
            ("localtimestamp", []) => Ok(cast(self.now(), DataType::Timestamp)),
            ("localtime", []) => Ok(cast(self.now(), DataType::Time)),
            ("ago", [span]) => call("-", vec![self.now(), convert(span.clone(), DataType::Interval)?]),
            ("age", [moment]) => call(name, vec![cast(self.now(), DataType::Date), moment.clone()]),
            ("date", [moment]) => convert(moment.clone(), DataType::Date),
            ("unnest", [list]) => self.defer_unnest(list.clone()),
            ("regexp_split_to_table", _) => self.defer_unnest(call("regexp_split_to_array", arguments)?),
            ("generate_subscripts", [_, _]) => {
                self.defer_unnest(call("generate_series", vec![bigint(1), call("array_length", arguments)?])?)
            }
            ("list_aggregate", [list, aggregate, rest @ ..]) => list_aggregate(list, aggregate, rest),
            // These decide the result's type, so they must be known now.
            ("round" | "round_even" | "roundbankers" | "trunc" | "strptime" | "try_strptime", [_, last])
            | ("decimal_division", [_, _, last]) => {
                if let Some(Ok(known)) = constant_value(last) {
                    *last = Expr::literal(known, last.ty);
                }
                call(name, arguments)
            }
            _ if find(name).is_some() => Err(Error::invalid(format!("wrong number of arguments for `{name}`"))),
            _ => call(name, arguments),
        }
    }

    fn now(&self) -> Expr {
        let micros = self.catalog.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        Expr::literal(Value::Int(micros as i128), DataType::TIMESTAMP_TZ.in_session())
    }

    /// Each call has a seed of its own. Reading the clock for it keeps the plan from being run again.
    fn drawn(&mut self, function: &str) -> Result<Expr> {
        let seed = RandomState::new().hash_one(self.catalog.now());
        call(function, vec![bigint(seed as i64), self.defer_row_number()?])
    }
}

/// Text that is no literal, and so is not taken for a value of another type.
fn opaque(text: Expr) -> Expr {
    Expr::new(yokedb_ir::ExprKind::Coalesce(vec![text]), DataType::Varchar)
}

fn constant_text(expr: &Expr) -> Option<String> {
    constant_value(expr)?.ok()?.as_text().map(str::to_ascii_lowercase)
}

fn list_aggregate(list: &Expr, aggregate: &Expr, rest: &[Expr]) -> Result<Expr> {
    let aggregate =
        constant_text(aggregate).ok_or_else(|| Error::invalid("the aggregate's name must be a constant"))?;
    match (aggregate.as_str(), rest) {
        ("string_agg" | "group_concat" | "listagg", [] | [_]) => {
            let joined = call("array_to_string", vec![list.clone(), rest.first().cloned().unwrap_or(text(","))])?;
            let any =
                super::operator::comparison(yokedb_ir::Comparison::Gt, call("len", vec![list.clone()])?, bigint(0));
            Ok(crate::plan::expr::when(any?, joined))
        }
        (_, [])
            if super::aggregate::find(&aggregate).is_some()
                && yokedb_functions::is_known(&format!("list_{aggregate}")) =>
        {
            call(&format!("list_{aggregate}"), vec![list.clone()])
        }
        _ => Err(Error::unsupported(format!("the aggregate `{}` over a list", aggregate.escape_debug()))),
    }
}
