//! Regions, and the loads, stores and atomics on them.

use super::{Builder, Operand, Val};
use crate::kernel::{Access, Atomic, Element, Op, Region, RegionId, Space, Stmt, Type};
use crate::program::{BufferId, View};

impl Builder {
    /// The region that stands for a whole buffer.
    pub fn buffer(&self, buffer: BufferId) -> RegionId {
        self.view(View { buffer, window_bytes: None })
    }

    pub fn view(&self, view: View) -> RegionId {
        if let Some(&region) = self.0.borrow().views.get(&view) {
            return region;
        }
        let region = self.add_region(Space::Global, Some(view));
        self.0.borrow_mut().views.insert(view, region);
        region
    }

    pub fn workgroup_memory(&self, words: u32) -> RegionId {
        self.add_region(Space::Workgroup { words }, None)
    }

    /// Records a use that no statement shows, such as a host function's.
    pub fn require(&self, region: RegionId, access: Access) {
        let known = &mut self.0.borrow_mut().kernel.regions[region.0 as usize].access;
        *known = access.max(*known);
    }

    pub fn load(&self, region: RegionId, element: Element, index: impl Operand) -> Val {
        self.define(element.ty(), Op::Load { region, element, index: self.i32(index).id })
    }

    pub fn load_word(&self, region: RegionId, index: impl Operand) -> Val {
        self.load(region, Element::U32, index)
    }

    pub fn store(&self, region: RegionId, element: Element, index: impl Operand, value: impl Operand) {
        self.require(region, Access::Write);
        let (index, value) = (self.i32(index).id, value.to_val(self, element.ty()).id);
        self.push(Stmt::Store { region, element, index, value });
    }

    pub fn store_word(&self, region: RegionId, index: impl Operand, value: impl Operand) {
        self.store(region, Element::U32, index, value);
    }

    pub fn touch(&self, region: RegionId, index: Val) {
        self.touch_for(Access::Read, region, index);
    }

    /// A touch for writing takes the word from other cores' caches.
    pub fn touch_for(&self, access: Access, region: RegionId, index: Val) {
        self.push(Stmt::Touch { region, index: index.id, access });
    }

    /// Gives the earlier value.
    pub fn atomic(&self, op: Atomic, region: RegionId, index: impl Operand, operand: impl Operand) -> Val {
        self.require(region, Access::Atomic);
        let (index, operand) = (self.i32(index), operand.to_val(self, Type::I32));
        self.define(operand.ty, Op::Atomic { op, region, index: index.id, operand: operand.id })
    }

    /// Stores `new` if the word is `expected`, and gives the earlier value.
    pub fn compare_exchange(&self, region: RegionId, index: impl Operand, expected: impl Operand, new: Val) -> Val {
        self.atomic(Atomic::CompareExchange(expected.to_val(self, new.ty).id), region, index, new)
    }

    fn add_region(&self, space: Space, view: Option<View>) -> RegionId {
        let draft = &mut *self.0.borrow_mut();
        draft.kernel.regions.push(Region { space, access: Access::Read });
        draft.arguments.regions.push(view);
        RegionId(draft.kernel.regions.len() as u32 - 1)
    }
}
