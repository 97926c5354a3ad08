//! A run of joins as relations and the predicates between them, which can be put together again in any order.

use std::collections::{BTreeMap, HashMap};

use yokedb_ir::{ColumnId, Comparison, Expr};

use super::implied::from_disjunction;
use crate::plan::estimate::Estimate;
use crate::plan::expr::{compare, equated_columns, key_pair};
use crate::plan::inequality::{self, Inequality};
use crate::plan::{Context, JoinKind, Node};

/// A set of relations, one bit for each.
pub(super) type Set = u128;

#[derive(Default)]
pub(super) struct Graph {
    pub relations: Vec<Relation>,
    /// Each holds columns that are all equal, no two from one relation.
    pub classes: Vec<Class>,
    /// In the order of a filter's.
    pub predicates: Vec<Predicate>,
}

pub(super) struct Relation {
    pub node: Node,
    pub estimate: Estimate,
    pub attachment: Option<Attachment>,
}

/// The right input of a left, semi, anti or mark join. It commutes with the inner joins of its left input.
pub(super) struct Attachment {
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    /// The relations that must be there first.
    pub needs: Set,
    /// The rows that come out for each that goes in.
    pub factor: f64,
    /// Whether it has conditions other than keys.
    pub has_residual: bool,
}

#[derive(Default)]
pub(super) struct Class {
    pub relations: Set,
    pub members: Vec<Member>,
}

pub(super) struct Member {
    pub column: ColumnId,
    pub relation: usize,
    pub domain: f64,
}

pub(super) struct Predicate {
    pub expr: Expr,
    pub relations: Set,
    pub selectivity: f64,
    pub can_fail: bool,
    /// The relations of each operand, if it is an inequality that a sorted table may search.
    pub operands: Option<[Set; 2]>,
}

/// Whether the node is a join that can be reordered, or a filter of one.
pub(super) fn is_reorderable(node: &Node, context: &Context) -> bool {
    match node {
        Node::Filter { input, .. } => is_reorderable(input, context),
        Node::Join(join) => match join.kind {
            JoinKind::Inner => true,
            JoinKind::Full | JoinKind::Single | JoinKind::Nearest => false,
            _ => !join.conditions.iter().any(|condition| context.can_fail(condition)),
        },
        _ => false,
    }
}

impl Graph {
    /// `prepare` sees each relation before it is estimated.
    pub fn new(node: Node, context: &Context, prepare: &dyn Fn(&mut Node)) -> Self {
        let (mut graph, mut predicates) = (Self::default(), Vec::new());
        graph.flatten(node, &mut predicates, &mut (Set::BITS - 1), context);
        let mut owners = HashMap::new();
        for (at, relation) in graph.relations.iter_mut().enumerate() {
            prepare(&mut relation.node);
            relation.estimate = context.estimate(&relation.node);
            owners.extend(relation.node.columns().into_iter().map(|id| (id, at)));
            if let Some(Attachment { kind: JoinKind::Mark(mark), .. }) = relation.attachment {
                owners.insert(mark, at);
            }
        }
        let set_of = |expr: &Expr| expr.columns().fold(0, |set: Set, id| set | 1 << owners[&id]);
        (0..graph.relations.len()).for_each(|at| graph.measure_attachment(at, &set_of, context));
        let mut equalities = Vec::new();
        for expr in predicates {
            match equated_columns(&expr)
                .filter(|(a, b)| [a, b].iter().all(|id| graph.relations[owners[id]].attachment.is_none()))
            {
                Some(pair) => equalities.push(pair),
                None => {
                    let (relations, can_fail) = (set_of(&expr), context.can_fail(&expr));
                    let selectivity = graph.remaining_selectivity(&expr, relations, context);
                    let earlier = graph.predicates.iter().map(|predicate| &predicate.expr);
                    let operands = inequality::operands(&expr)
                        .map(|(a, _, b)| [set_of(a), set_of(b)])
                        .filter(|[a, b]| a & b == 0 && context.may_search(&expr, earlier));
                    graph.predicates.push(Predicate { expr, relations, selectivity, can_fail, operands });
                }
            }
        }
        connected(&equalities).into_iter().for_each(|columns| graph.add_class(&columns, &owners, context));
        graph.measure_bands(&owners, context);
        graph
    }

    /// What a predicate keeps of rows that have passed the filters that it implies on each of its relations.
    fn remaining_selectivity(&self, predicate: &Expr, relations: Set, context: &Context) -> f64 {
        let own = (0..self.relations.len()).filter(|at| relations >> at & 1 == 1 && relations.count_ones() > 1);
        let implied = own.filter_map(|at| from_disjunction(predicate, &self.relations[at].node.columns(), context));
        (context.selectivity(predicate) / implied.map(|it| context.selectivity(&it)).product::<f64>()).min(1.0)
    }

    /// Estimates the inequalities between the same relations together, and gives each an equal part.
    fn measure_bands(&mut self, owners: &HashMap<ColumnId, usize>, context: &Context) {
        let mut bands = BTreeMap::<[Set; 2], Vec<&mut Predicate>>::new();
        for predicate in &mut self.predicates {
            if let Some([a, b]) = predicate.operands {
                bands.entry([a.min(b), a.max(b)]).or_default().push(predicate);
            }
        }
        for ([_, right], band) in bands {
            let columns = band.iter().flat_map(|predicate| predicate.expr.columns());
            let right = columns.filter(|id| right >> owners[id] & 1 == 1).collect();
            let inequalities: Vec<_> =
                band.iter().filter_map(|predicate| Inequality::of(&predicate.expr, &right)).collect();
            let each = context.pair_selectivity(&inequalities).powf(1.0 / band.len() as f64);
            band.into_iter().for_each(|predicate| predicate.selectivity = each);
        }
    }

    fn flatten(&mut self, node: Node, predicates: &mut Vec<Expr>, joins_left: &mut u32, context: &Context) {
        let reorderable = *joins_left > 0 && is_reorderable(&node, context);
        match node {
            Node::Filter { input, predicates: own } if reorderable => {
                self.flatten(*input, predicates, joins_left, context);
                predicates.extend(own);
            }
            Node::Join(join) if reorderable => {
                *joins_left -= 1;
                self.flatten(join.left, predicates, joins_left, context);
                if join.kind == JoinKind::Inner {
                    self.flatten(join.right, predicates, joins_left, context);
                    predicates.extend(join.conditions);
                } else {
                    let attachment = Attachment {
                        kind: join.kind,
                        conditions: join.conditions,
                        needs: 0,
                        factor: 1.0,
                        has_residual: false,
                    };
                    self.relations.push(Relation {
                        node: join.right,
                        estimate: Estimate::default(),
                        attachment: Some(attachment),
                    });
                }
            }
            node => self.relations.push(Relation { node, estimate: Estimate::default(), attachment: None }),
        }
    }

    fn measure_attachment(&mut self, at: usize, set_of: &dyn Fn(&Expr) -> Set, context: &Context) {
        let Some(mut attachment) = self.relations[at].attachment.take() else { return };
        attachment.needs = attachment.conditions.iter().map(set_of).fold(0, |a, b| a | b) & !(1 << at);
        let (right, left) =
            (&self.relations[at], &self.relations[attachment.needs.trailing_zeros() as usize % Set::BITS as usize]);
        let columns = right.node.columns();
        attachment.factor = context
            .matches_on(&attachment.conditions, &columns, (&left.estimate, &right.estimate), 1.0)
            .factor(attachment.kind);
        attachment.has_residual = attachment.conditions.iter().any(|condition| key_pair(condition, &columns).is_none());
        self.relations[at].attachment = Some(attachment);
    }

    /// A second column from one relation becomes a filter of that relation.
    fn add_class(&mut self, columns: &[ColumnId], owners: &HashMap<ColumnId, usize>, context: &Context) {
        let mut class = Class::default();
        for &column in columns {
            let at = owners[&column];
            let relation = &mut self.relations[at];
            if let Some(first) = class.members.iter().find(|member| member.relation == at) {
                relation.node = relation.node.take().filter([compare(
                    Comparison::Eq,
                    context.expr(first.column),
                    context.expr(column),
                )]);
            } else {
                class.relations |= 1 << at;
                class.members.push(Member {
                    column,
                    relation: at,
                    domain: relation.estimate.domain(&context.expr(column), context),
                });
            }
        }
        self.classes.push(class);
    }
}

/// The groups of columns that chains of equalities connect.
fn connected(equalities: &[(ColumnId, ColumnId)]) -> Vec<Vec<ColumnId>> {
    let (mut groups, mut group_of) = (Vec::<Vec<ColumnId>>::new(), HashMap::new());
    for &(a, b) in equalities {
        let [a, b] = [a, b].map(|column| {
            *group_of.entry(column).or_insert_with(|| {
                groups.push(vec![column]);
                groups.len() - 1
            })
        });
        if a != b {
            let moved = std::mem::take(&mut groups[a.max(b)]);
            group_of.extend(moved.iter().map(|&column| (column, a.min(b))));
            groups[a.min(b)].extend(moved);
        }
    }
    groups.retain(|group| !group.is_empty());
    groups
}
