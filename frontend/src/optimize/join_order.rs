//! Chooses the order of joins, and the side of each that is built: the best tree for a few relations, greedily for more.

use std::rc::Rc;

use yokedb_ir::{Cancel, Comparison, Expr, ExprKind, Result};

use super::join_graph::{Class, Graph, Member, Predicate, Set, is_reorderable};
use crate::plan::estimate::MAX_ESTIMATE;
use crate::plan::expr::compare;
use crate::plan::inequality::MAX_TESTED_ENTRIES;
use crate::plan::{Context, JoinKind, Node};

const MAX_EXHAUSTIVE_RELATIONS: usize = 9;

// Costs for each row, relative to a probe of a bitmap.

/// Paid only for matches, since a bitmap on one of the keys turns most other rows away.
const PROBE_HASHED: f64 = 3.0;
const PROBE_WITH_RESIDUAL: f64 = 10.0;
const EMIT_MATCH: f64 = 2.0;
const BUILD_UNIQUE: f64 = 3.0;
const BUILD_HASHED: f64 = 8.0;
const BUILD_WITH_DUPLICATES: f64 = 15.0;
const PROBE_SORTED: f64 = 6.0;
const BUILD_SORTED: f64 = 30.0;

pub(super) fn order_joins(tree: &mut Node, context: &mut Context) -> Result<()> {
    order(tree, context);
    Ok(())
}

fn order(node: &mut Node, context: &Context) {
    if !is_reorderable(node, context) || Cancel::check_current().is_err() {
        return node.inputs_mut().into_iter().for_each(|input| order(input, context));
    }
    let mut graph = Graph::new(node.take(), context, &|relation| order(relation, context));
    let tree = graph.exhaustive().unwrap_or_else(|| graph.greedy());
    let joined = graph.assemble(&tree, context);
    *node = joined.filter(graph.predicates.into_iter().map(|predicate| predicate.expr));
}

/// One way to join a set of relations.
#[derive(Clone)]
struct Tree {
    set: Set,
    rows: f64,
    cost: f64,
    /// The relation whose scan feeds the probes.
    source: usize,
    /// Whether a row of that relation may come out more than once.
    fans_out: bool,
    /// The probing side, then the built one.
    inputs: Option<Rc<(Tree, Tree)>>,
}

/// What connects two sets of relations, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Safe,
    /// A comparison that can fail. As a key or a bound it sees rows that the join drops, so only a cross product is worse.
    FailingKey,
    None,
}

impl Graph {
    fn leaf(&self, at: usize) -> Tree {
        Tree {
            set: 1 << at,
            rows: self.relations[at].estimate.rows,
            cost: 0.0,
            source: at,
            fans_out: false,
            inputs: None,
        }
    }

    /// Dynamic programming over connected sets. `None` if there are too many, or the whole is not connected.
    fn exhaustive(&self) -> Option<Tree> {
        let count = Some(self.relations.len()).filter(|&count| count <= MAX_EXHAUSTIVE_RELATIONS)?;
        let mut best: Vec<Option<Tree>> = vec![None; 1 << count];
        (0..count).for_each(|at| best[1 << at] = Some(self.leaf(at)));
        for set in 1..best.len() {
            let subsets =
                std::iter::successors(Some(set), |&subset| Some((subset - 1) & set).filter(|&next| next > 0)).skip(1);
            let trees = subsets.filter_map(|built| {
                let (probe, build) = (best[set ^ built].as_ref()?, best[built].as_ref()?);
                (self.link(probe, build)? == Link::Safe).then(|| self.join(probe, build))
            });
            if let Some(tree) = trees.min_by(|a, b| a.cost.total_cmp(&b.cost)) {
                best[set] = Some(tree);
            }
        }
        best.pop()?
    }

    /// Repeats the join that gives the fewest rows.
    fn greedy(&self) -> Tree {
        let mut trees: Vec<_> = (0..self.relations.len()).map(|at| self.leaf(at)).collect();
        loop {
            let pairs = trees.iter().flat_map(|probe| trees.iter().map(move |build| (probe, build)));
            let links: Vec<_> =
                pairs.filter_map(|(probe, build)| Some((self.link(probe, build)?, probe, build))).collect();
            let best_link = links.iter().map(|link| link.0).min();
            let joins =
                links.iter().filter(|link| Some(link.0) == best_link).map(|(_, probe, build)| self.join(probe, build));
            let Some(tree) = joins.min_by(|a, b| a.rows.total_cmp(&b.rows).then(a.cost.total_cmp(&b.cost))) else {
                return trees.swap_remove(0);
            };
            trees.retain(|other| other.set & tree.set == 0);
            trees.push(tree);
        }
    }

    /// `None` if the two cannot be joined this way round.
    fn link(&self, probe: &Tree, build: &Tree) -> Option<Link> {
        if probe.set == build.set || self.relations[probe.source].attachment.is_some() {
            return None;
        }
        if let Some(attachment) = &self.relations[build.source].attachment {
            return (attachment.needs & !probe.set == 0).then_some(Link::Safe);
        }
        if self.keys(probe.set, build.set).next().is_some() {
            return Some(Link::Safe);
        }
        let links =
            self.predicates.iter().filter(|predicate| predicate.connects(probe.set, build.set)).map(|predicate| {
                match predicate.can_fail {
                    false => Link::Safe,
                    true if predicate.is_equality() || predicate.bounds(probe.set, build.set) => Link::FailingKey,
                    true => Link::None,
                }
            });
        Some(links.min().unwrap_or(Link::None))
    }

    fn keys(&self, a: Set, b: Set) -> impl Iterator<Item = &Class> + Clone {
        self.classes.iter().filter(move |class| class.relations & a != 0 && class.relations & b != 0)
    }

    /// Whether the join's table would be a sorted one.
    fn searches(&self, probe: &Tree, build: &Tree) -> bool {
        self.relations[build.source].attachment.is_none()
            && self.predicates.iter().any(|predicate| predicate.bounds(probe.set, build.set))
            && build.rows > MAX_TESTED_ENTRIES * self.key_combinations(probe.set, build.set)
    }

    fn join(&self, probe: &Tree, build: &Tree) -> Tree {
        let others = || self.predicates.iter().filter(|predicate| predicate.connects(probe.set, build.set));
        let selectivity: f64 = others().map(|predicate| predicate.selectivity).product();
        let (rows, work, fans_out) = if let Some(attachment) = &self.relations[build.source].attachment {
            let probing = if attachment.has_residual { PROBE_WITH_RESIDUAL } else { 1.0 };
            let rows = probe.rows * attachment.factor;
            (rows, probe.rows * probing + rows * EMIT_MATCH, attachment.factor > 1.1)
        } else if self.searches(probe, build) {
            let rows = probe.rows * build.rows / self.key_combinations(probe.set, build.set);
            let found = others().filter(|predicate| predicate.is_equality() || predicate.bounds(probe.set, build.set));
            let found = rows * found.map(|predicate| predicate.selectivity).product::<f64>();
            (rows, probe.rows * PROBE_SORTED + build.rows * BUILD_SORTED + found * EMIT_MATCH, true)
        } else {
            let keys = self.keys(probe.set, build.set);
            let computed_keys: f64 =
                others().filter(|predicate| predicate.is_equality()).map(|predicate| predicate.selectivity).product();
            let rows = probe.rows * build.rows / self.key_combinations(probe.set, build.set);
            let domains = || keys.clone().filter_map(|class| class.member(build.source)).map(|member| member.domain);
            let source = &self.relations[build.source].estimate;
            let enough = |combinations: f64| !build.fans_out && combinations >= 0.7 * source.source_rows;
            let (hashing, building) = match (domains().any(enough), enough(domains().product())) {
                (true, _) => (0.0, BUILD_UNIQUE),
                (false, true) => (PROBE_HASHED, BUILD_HASHED),
                (false, false) => (if keys.clone().count() == 1 { 0.0 } else { PROBE_HASHED }, BUILD_WITH_DUPLICATES),
            };
            (
                rows,
                probe.rows + build.rows * building + rows * computed_keys * (hashing + EMIT_MATCH),
                building == BUILD_WITH_DUPLICATES,
            )
        };
        Tree {
            set: probe.set | build.set,
            rows: (rows * selectivity).clamp(1e-3, MAX_ESTIMATE),
            cost: probe.cost + build.cost + work,
            source: probe.source,
            fans_out: probe.fans_out || fans_out,
            inputs: Some(Rc::new((probe.clone(), build.clone()))),
        }
    }

    /// How many values the keys between two sets can take. A composite key takes no more than its table has rows.
    fn key_combinations(&self, a: Set, b: Set) -> f64 {
        let keys = self.keys(a, b);
        let domains = keys.clone().map(|class| class.domain(a).max(class.domain(b)));
        let holders = keys.fold(a | b, |holders, class| holders & class.relations);
        let rows = |at: usize| (holders >> at & 1 == 1).then(|| self.relations[at].estimate.source_rows);
        let cap = match holders & a != 0 && holders & b != 0 && domains.clone().nth(1).is_some() {
            true => (0..self.relations.len()).filter_map(rows).fold(MAX_ESTIMATE, f64::min),
            false => MAX_ESTIMATE,
        };
        domains.clone().product::<f64>().min(domains.fold(cap, f64::max))
    }

    /// Takes the tree's relations out of the graph, with the predicates that can be tested among them.
    fn assemble(&mut self, tree: &Tree, context: &Context) -> Node {
        let Some((probe, build)) = tree.inputs.as_deref() else { return self.relations[tree.source].node.take() };
        let (left, right) = (self.assemble(probe, context), self.assemble(build, context));
        let needs_failing_key = self.link(probe, build) == Some(Link::FailingKey);
        let searches = self.searches(probe, build);
        let has_keys = self.keys(probe.set, build.set).next().is_some();
        let is_due = |p: &mut Predicate| match p.can_fail {
            false => p.relations & !tree.set == 0,
            true if p.is_equality() => (needs_failing_key || searches && !has_keys) && p.connects(probe.set, build.set),
            true => searches && p.bounds(probe.set, build.set),
        };
        let due: Vec<_> = self.predicates.extract_if(.., is_due).map(|predicate| predicate.expr).collect();
        if let Some(attachment) = &mut self.relations[build.source].attachment {
            return left.join(attachment.kind, right, std::mem::take(&mut attachment.conditions)).filter(due);
        }
        let key = |class: &Class| Some(compare(Comparison::Eq, class.key(probe, context)?, class.key(build, context)?));
        left.join(JoinKind::Inner, right, self.keys(probe.set, build.set).filter_map(key).chain(due).collect())
    }
}

impl Class {
    fn member(&self, relation: usize) -> Option<&Member> {
        self.members.iter().find(|member| member.relation == relation)
    }

    fn within(&self, set: Set) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| set >> member.relation & 1 == 1)
    }

    fn domain(&self, set: Set) -> f64 {
        self.within(set).map(|member| member.domain).fold(MAX_ESTIMATE, f64::min)
    }

    /// A column of the scan itself is the cheapest to get at.
    fn key(&self, tree: &Tree, context: &Context) -> Option<Expr> {
        self.member(tree.source).or_else(|| self.within(tree.set).next()).map(|member| context.expr(member.column))
    }
}

impl Predicate {
    /// Whether it can be tested once the two sets are joined, and not before.
    fn connects(&self, a: Set, b: Set) -> bool {
        self.relations & !(a | b) == 0 && self.relations & !a != 0 && self.relations & !b != 0
    }

    /// Whether it is an inequality with an operand in each set.
    fn bounds(&self, a: Set, b: Set) -> bool {
        self.operands.is_some_and(|[x, y]| x & !a == 0 && y & !b == 0 || x & !b == 0 && y & !a == 0)
    }

    fn is_equality(&self) -> bool {
        matches!(self.expr.kind, ExprKind::Compare(Comparison::Eq | Comparison::NotDistinct, ..))
    }
}
