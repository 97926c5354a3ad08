//! Rewrites a plan into one that gives the same rows sooner, and that can be split into pipelines.

mod comparison;
mod decorrelate;
mod difference;
mod domain;
mod early_grouping;
mod extreme;
mod fold;
mod full_join;
mod group_limit;
mod grouping;
mod guard;
mod implied;
mod index;
mod inline;
mod join_graph;
mod join_keys;
mod join_order;
mod leaders;
mod nearest;
mod prune;
mod pushdown;
mod reverse_join;
mod sideways;
mod simplify;
mod strengthen;
mod ties;

use yokedb_ir::{Cancel, Error, Result};

use crate::Plan;
use crate::limits::with_deep_stack;
pub(crate) use fold::fold;
pub(crate) use prune::prune;

/// Which rewrites to apply. The answers are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrites {
    All,
    /// Only those without which a plan cannot run.
    Required,
}

struct Pass {
    name: &'static str,
    part_of: Rewrites,
    run: fn(&mut Plan) -> Result<()>,
}

const fn required(name: &'static str, run: fn(&mut Plan) -> Result<()>) -> Pass {
    Pass { name, part_of: Rewrites::Required, run }
}

const fn optional(name: &'static str, run: fn(&mut Plan) -> Result<()>) -> Pass {
    Pass { name, part_of: Rewrites::All, run }
}

const PASSES: &[Pass] = &[
    // Constants come first: they decide what can fail, and so what may move.
    required("fold", |plan| plan.rewrite_nodes(fold::fold_node)),
    optional("simplify", |plan| plan.rewrite_nodes(simplify::simplify_node)),
    // Once a domain is shared, no filter reaches it.
    required("guard domains", |plan| plan.rewrite(guard::filter_domains)),
    required("decorrelate", |plan| plan.rewrite_nodes(decorrelate::decorrelate)),
    required("group limits", |plan| plan.rewrite_nodes(group_limit::expand)),
    // Decorrelation shares each domain before it knows how often it is read.
    optional("inline", inline::inline_shared),
    optional("pushdown", |plan| plan.rewrite(pushdown::push_down)),
    required("join keys", |plan| plan.rewrite_nodes(join_keys::take_from_filter)),
    // After pushdown, which may have made them left or inner joins.
    required("full joins", |plan| plan.rewrite_nodes(full_join::expand)),
    // Guards that pushdown has moved below a join need no second test.
    required("guard keys", |plan| plan.rewrite_nodes(guard::guard_keys)),
    optional("ties", |plan| plan.rewrite_nodes(ties::break_freely)),
    // Unused computed columns would keep joins apart.
    optional("prune", prune_pass),
    // After pruning, which shows a rank to be all that a window gives.
    optional("leaders", |plan| plan.rewrite_nodes(leaders::keep_leaders)),
    // Both need the conditions at their joins, and change what those joins cost.
    optional("differences", |plan| plan.rewrite_nodes(difference::add_bounds)),
    optional("nearest", |plan| plan.rewrite_nodes(nearest::keep_nearest)),
    optional("join order", |plan| plan.rewrite(join_order::order_joins)),
    // The rest need to know which side of each join is built.
    optional("early grouping", |plan| plan.rewrite_nodes(early_grouping::group_before_join)),
    // Keys are harder to follow once the next two passes have shared their tables.
    optional("grouping", |plan| plan.rewrite_nodes(grouping::simplify_grouping)),
    optional("sideways", |plan| plan.rewrite_nodes(sideways::pass_keys_sideways)),
    optional("extremes", |plan| plan.rewrite_nodes(extreme::keep_extremes)),
    optional("reverse joins", |plan| plan.rewrite_nodes(reverse_join::build_on_small_side)),
    required("prune", prune_pass),
    // Last, so that no other pass need know of a seek and of the subplan that has its keys.
    optional("indexes", |plan| plan.rewrite_nodes(index::seek_in_indexes)),
];

/// Reads the statistics of the plan's tables, so the result is right only for those versions of them.
pub fn optimize(mut plan: Plan, rewrites: Rewrites) -> Result<Plan> {
    with_deep_stack(|| {
        check(&plan, "bind")?;
        for pass in PASSES.iter().filter(|pass| rewrites == Rewrites::All || pass.part_of == Rewrites::Required) {
            (pass.run)(&mut plan)?;
            // A pass takes statistics that were cancelled for unknown ones, and its plan must not be kept.
            Cancel::check_current()?;
            check(&plan, pass.name)?;
        }
        Ok(plan)
    })
}

fn check(plan: &Plan, pass: &str) -> Result<()> {
    if cfg!(debug_assertions) {
        plan.verify().map_err(|fault| Error::internal(format!("after `{pass}`: {fault}\n{plan}")))?;
    }
    Ok(())
}

fn prune_pass(plan: &mut Plan) -> Result<()> {
    prune(plan);
    Ok(())
}
