//! What a module and its launcher agree on: which bindings hold each region, and the parameters that are added.
//!
//! All bindings are in group 0. The uniform one holds the kernel's parameters, then those of [`report_params`],
//! then the first word of each shared region, in the order of the regions.

use yokedb_ir::kernel::{Access, Block, Element, Kernel, Op, RegionId, Space, Stmt};

/// The number of the uniform binding. Storage binding `i` has the number `i + 1`.
pub const PARAMS_BINDING: u32 = 0;

pub(super) const REPORT_PARAMS: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BindingPlan {
    /// One for each region.
    pub routes: Vec<Route>,
    /// For each storage binding, whether it is bound for writing. The first is the program's counters.
    pub writable: Vec<bool>,
}

/// Where a region's words are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// Workgroup memory, or a region that no statement accesses.
    Unbound,
    /// In storage bindings of its own, one for each page.
    Pages { first: u32, count: u32 },
    /// Somewhere in a storage binding with other regions of the same [`Access`], at a multiple of 16 bytes.
    Shared { binding: u32 },
}

impl BindingPlan {
    /// One binding for each region that needs one.
    pub fn direct(kernel: &Kernel) -> Self {
        let mut plan = Self { routes: Vec::new(), writable: vec![true] };
        for (region, accessed) in kernel.regions.iter().zip(accessed_regions(kernel)) {
            if accessed && region.space == Space::Global {
                plan.routes.push(Route::Pages { first: plan.writable.len() as u32, count: 1 });
                plan.writable.push(region.access != Access::Read);
            } else {
                plan.routes.push(Route::Unbound);
            }
        }
        plan
    }

    /// The size of the uniform binding.
    pub fn params_bytes(&self, kernel: &Kernel) -> u64 {
        let shared = self.routes.iter().filter(|route| matches!(route, Route::Shared { .. })).count();
        (4 * (u64::from(kernel.params + REPORT_PARAMS) + shared as u64)).next_multiple_of(16)
    }
}

/// The rounds of the loop that detects a driver's loop limit, and the mark that it leaves in `Counter::CUT_SHORT`.
/// The greatest mark stays, and that is the earliest stage's.
pub fn report_params(stage: usize) -> [u32; REPORT_PARAMS as usize] {
    // Mesa rotates the loop, so that one round can leave a count of 2. Four rounds tell the cases apart.
    [4, !(stage as u32)]
}

/// The first stage in which a loop was cut short, given the value of `Counter::CUT_SHORT`.
pub fn stage_cut_short(mark: u32) -> Option<usize> {
    (mark != 0).then_some(!mark as usize)
}

/// For each region, whether a GPU would access it.
pub fn accessed_regions(kernel: &Kernel) -> Vec<bool> {
    let mut accessed = vec![false; kernel.regions.len()];
    for_each_access(&kernel.body, &mut |region, _| accessed[region.0 as usize] = true);
    accessed
}

/// The number of loads, stores and atomics in a kernel's text.
pub fn count_accesses(kernel: &Kernel) -> usize {
    let mut count = 0;
    for_each_access(&kernel.body, &mut |_, _| count += 1);
    count
}

pub(super) fn for_each_access(block: &Block, visit: &mut impl FnMut(RegionId, Element)) {
    for stmt in block {
        match stmt {
            Stmt::Let(_, Op::Load { region, element, .. }) | Stmt::Store { region, element, .. } => {
                visit(*region, *element);
            }
            Stmt::Let(_, Op::Atomic { region, .. }) => visit(*region, Element::U32),
            Stmt::If { then, otherwise, .. } => {
                for_each_access(then, visit);
                for_each_access(otherwise, visit);
            }
            Stmt::Loop(body) => for_each_access(body, visit),
            Stmt::Let(..) | Stmt::Set(..) | Stmt::Touch { .. } | Stmt::Break | Stmt::Barrier => {}
            Stmt::SubgroupBarrier | Stmt::Fence | Stmt::Poll | Stmt::HostCall { .. } => {}
        }
    }
}
