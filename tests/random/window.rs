//! Window functions, QUALIFY and DISTINCT ON.
//!
//! What depends on the order of tied rows is ordered by every column, so that only equal rows tie.

use super::Generator;
use super::source::{Column, Relation, Scope};
use super::templates::Kind::{self, *};

/// The kind that each gives, if that is not `x`, and whether it tells tied rows apart.
const FUNCTIONS: &[(Option<Kind>, bool, &str)] = &[
    (Some(Small), false, "{rank;dense_rank}()"),
    (Some(Small), true, "row_number()"),
    (Some(Small), true, "ntile({1;3;100})"),
    (Some(Float), false, "{percent_rank;cume_dist}()"),
    (None, false, "quantile_disc({@x}, {0.25;0.5})"),
    (None, true, "{lag;lead}({x}, {0;1;1;2;-1;40}{; IGNORE NULLS})"),
    (None, true, "{lag;lead}({@x}, 1, {0})"),
    (None, true, "{first_value;last_value}({x}{; IGNORE NULLS})"),
    (None, true, "nth_value({x}, {1;2;50}{; IGNORE NULLS})"),
];

/// `$` stands for an offset.
const FRAMES: &str = "{UNBOUNDED PRECEDING AND CURRENT ROW;UNBOUNDED PRECEDING AND $ PRECEDING;\
    UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING;$ PRECEDING AND CURRENT ROW;$ PRECEDING AND $ FOLLOWING;\
    $ PRECEDING AND $ PRECEDING;$ FOLLOWING AND $ FOLLOWING;CURRENT ROW AND UNBOUNDED FOLLOWING}\
    {;;;;; EXCLUDE CURRENT ROW; EXCLUDE GROUP; EXCLUDE TIES}";

impl Generator {
    /// A query with columns of the same kinds, which has a window over this one's rows.
    pub(super) fn windowed(&mut self, query: Relation) -> Relation {
        let (scope, mut columns) = (Scope::flat(query.columns.clone()), query.columns.clone());
        let mut list: Vec<_> = columns.iter().map(|column| column.sql.clone()).collect();
        let (mut distinct, mut rest) = (String::new(), String::new());
        match self.rng.u32(..10) {
            0 => {
                let key = self.pick(&list);
                (distinct, rest) = (format!("DISTINCT ON ({key}) "), format!(" ORDER BY {}", self.total_order(&scope)));
            }
            1 => rest = format!(" QUALIFY {} {}", self.window_call(Small, &scope), self.fill_words("{=;<=;>} {1;3}")),
            _ => {
                let at = self.rng.usize(..columns.len());
                list[at] = format!("{} AS c{at}", self.window_call(columns[at].kind, &scope));
                columns[at] = Column::computed(format!("c{at}"), columns[at].kind);
            }
        }
        let sql = format!("SELECT * FROM (SELECT {distinct}{} FROM ({}) q{rest}) q", list.join(", "), query.sql);
        Relation { sql, columns, rows: query.rows }
    }

    fn window_call(&mut self, kind: Kind, scope: &Scope) -> String {
        let fitting: Vec<_> = FUNCTIONS.iter().filter(|function| function.0.is_none_or(|own| own == kind)).collect();
        let (call, sees_ties) = match *self.pick(&fitting) {
            _ if self.chance(45) => (self.aggregate(Some(kind), scope).sql, self.chance(40)),
            (_, sees_ties, template) => (self.fill(template, kind, scope, 1), sees_ties),
        };
        let keys: Vec<_> = (0..self.pick(&[0, 1, 1, 2])).map(|_| self.value(None, scope).sql).collect();
        let partition = if keys.is_empty() { String::new() } else { format!("PARTITION BY {} ", keys.join(", ")) };
        let key = self.pick(&scope.columns);
        let (units, offsets) = match key.kind {
            _ if sees_ties => ("ROWS", "{0;1;2;20;500;5000000000}"),
            _ if self.chance(15) => return format!("{call} OVER ({partition})"),
            Small | Decimal if self.chance(70) => ("RANGE", "{0::HUGEINT;1::HUGEINT;2.5;300.0}"),
            Date | Timestamp if self.chance(70) => ("RANGE", "INTERVAL {1 DAY;36 HOUR;2 MONTH}"),
            _ => ("GROUPS", "{0;1;2;30}"),
        };
        let order = if sees_ties { self.total_order(scope) } else { self.sort_key(&key) };
        if self.chance(25) {
            return format!("{call} OVER ({partition}ORDER BY {order})");
        }
        let frame = self.fill_words(FRAMES).replace('$', offsets);
        format!("{call} OVER ({partition}ORDER BY {order} {units} BETWEEN {})", self.fill_words(&frame))
    }

    fn total_order(&mut self, scope: &Scope) -> String {
        let mut keys: Vec<_> = scope.columns.iter().map(|column| self.sort_key(column)).collect();
        self.rng.shuffle(&mut keys);
        keys.join(", ")
    }

    fn sort_key(&mut self, column: &Column) -> String {
        format!("q.{}{}", column.sql, self.fill_words("{;; DESC}{;; NULLS FIRST}"))
    }
}
