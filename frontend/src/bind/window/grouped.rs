//! Aggregates over whole partitions. They are planned as a grouping that is joined back, which needs no sort.

use yokedb_ir::{Expr, Result};

use crate::bind::Binder;
use crate::bind::grouping::Aggregates;
use crate::plan::expr::{same_values, substitute, substituted};
use crate::plan::{JoinKind, Node};

pub(super) struct Grouped {
    pub partition: Vec<Expr>,
    pub aggregates: Aggregates,
}

impl Grouped {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.partition.iter_mut().chain(self.aggregates.exprs_mut())
    }
}

impl Binder<'_> {
    pub(super) fn join_grouped(&mut self, mut rows: Node, all: Vec<Grouped>) -> Result<Node> {
        let mut joins = Vec::new();
        for Grouped { partition: keys, mut aggregates } in all {
            self.spend_join()?;
            let context = &mut self.context;
            let (input, members) = context.reread(&mut rows)?;
            aggregates.exprs_mut().for_each(|expr| substitute(expr, &members));
            let grouped: Vec<_> =
                keys.iter().map(|key| (context.column_for("key", key), substituted(key, &members))).collect();
            let same = same_values(&keys, &grouped.iter().map(|(id, _)| context.expr(*id)).collect::<Vec<_>>());
            joins.push((self.plan_aggregates(input, grouped, aggregates)?, same));
        }
        Ok(joins.into_iter().fold(rows, |rows, (groups, same)| rows.join(JoinKind::Left, groups, same)))
    }
}
