//! One kernel being built: its builder, its link to the program's counters, and how it shares out work.

use std::cell::{Cell, OnceCell};

use yokedb_functions::Emitter;
use yokedb_ir::kernel::{Atomic, Builder, Builtin, RegionId, Type, Val, Var};
use yokedb_ir::program::{Count, Counter, STATUS};
use yokedb_ir::{Error, HostBuffer, Span};

use super::draft::{Draft, MORSEL, Room, TextStore};

/// What some code does beyond straight arithmetic, which limits where it may be placed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    pub fails: bool,
    /// It loops, reads text or calls the host.
    pub slow: bool,
}

pub struct Context<'a> {
    pub k: Builder,
    pub draft: &'a Draft,
    /// The SQL that a failure is blamed on.
    pub span: Cell<Option<Span>>,
    effects: Cell<Effects>,
    stretches: [OnceCell<Var>; 2],
    /// What this kernel leaves in [`Counter::OVERFLOW`]. Its own overflow does not stop it, so that it learns its
    /// whole need.
    mark: u32,
}

impl<'a> Context<'a> {
    pub fn new(draft: &'a Draft, name: &str) -> Self {
        Self::sized(draft, name, draft.workgroup_size())
    }

    pub fn sized(draft: &'a Draft, name: &str, workgroup_size: u32) -> Self {
        draft.stop_if_cancelled();
        Self {
            k: Builder::new(name, workgroup_size),
            draft,
            span: Cell::new(None),
            effects: Cell::default(),
            stretches: Default::default(),
            mark: draft.next_mark(),
        }
    }

    /// Builds the whole of the kernel.
    pub fn build(&self, body: impl FnOnce(&Self)) {
        let (statements, ()) = self.k.block(|| body(self));
        self.stretches.iter().filter_map(OnceCell::get).for_each(|&stretch| self.k.set(stretch, 0));
        statements.into_iter().for_each(|statement| self.k.push(statement));
    }

    /// An `I64` that starts as 0, for the part of a store that this invocation has taken.
    pub fn stretch(&self, store: TextStore) -> Var {
        *self.stretches[store as usize].get_or_init(|| self.k.local(Type::I64))
    }

    /// The effects of what `body` builds.
    pub fn watch<T>(&self, body: impl FnOnce() -> T) -> (T, Effects) {
        let outer = self.effects.take();
        let result = body();
        let inner = self.effects.get();
        self.effects.set(Effects { fails: outer.fails || inner.fails, slow: outer.slow || inner.slow });
        (result, inner)
    }

    pub fn note_slow(&self) {
        self.effects.set(Effects { slow: true, ..self.effects.get() });
    }

    pub fn note_fails(&self) {
        self.effects.set(Effects { fails: true, ..self.effects.get() });
    }

    pub fn host_region(&self, name: &str, buffer: &HostBuffer) -> RegionId {
        self.k.buffer(self.draft.host(name, buffer))
    }

    /// A number that may differ between dispatches of the kernel.
    pub fn number(&self, value: impl Into<u64>) -> Val {
        self.k.param(value.into())
    }

    pub fn read(&self, counter: Counter) -> Val {
        self.k.load_word(self.k.buffer(STATUS), self.number(counter.0))
    }

    pub fn update(&self, op: Atomic, counter: Counter, operand: Val) -> Val {
        self.k.atomic(op, self.k.buffer(STATUS), self.number(counter.0), operand)
    }

    /// Sets a counter that is still zero, from the first invocation of the dispatch.
    pub fn publish(&self, counter: Counter, value: Val) {
        self.k.if_(self.k.eq(self.invocation(), 0), || {
            self.update(Atomic::Max, counter, value);
        });
    }

    /// The number of items to work on. After an overflow it is 0: earlier kernels then left states unfinished,
    /// and following their indices could leave a buffer.
    pub fn live(&self, count: Count) -> Val {
        self.unless_overflowed(match count {
            Count::Known(count) => self.number(count),
            Count::Counted(counter) => self.read(counter),
        })
    }

    pub fn unless_overflowed(&self, count: Val) -> Val {
        let k = &self.k;
        let culprit = k.load_word(k.buffer(STATUS), Counter::OVERFLOW.0);
        k.select(k.or(k.eq(culprit, 0), k.eq(culprit, self.number(self.mark))), count, 0)
    }

    /// Asks the runtime to run the stage again with more room.
    pub fn overflow(&self, room: &Room, wanted: Val) {
        self.update(Atomic::Max, room.wanted, wanted);
        self.update(Atomic::Max, Counter::OVERFLOW, self.number(self.mark));
    }

    /// Takes `count` places in a room, and runs `fill` on the first if they fit.
    pub fn reserve(&self, room: &Room, count: Val, fill: impl FnOnce(Val)) {
        let k = &self.k;
        let start = self.update(Atomic::Add, room.used, count);
        let (end, capacity) = (k.add(start, count), k.param(room.capacity.clone()));
        let fits = k.and(k.le_unsigned(start, capacity), k.le_unsigned(end, capacity));
        // Only those that cross the capacity or 2^31 report: the others would just contend for the word.
        let crosses = || k.or(k.le_unsigned(start, capacity), k.lt(k.xor(start, end), 0));
        k.if_else(fits, || fill(start), || k.if_(crosses(), || self.overflow(room, k.max_unsigned(start, end))));
    }

    /// Reports the failure whose code is `code`, unless that is 0.
    pub fn fail_with(&self, code: Val) {
        self.note_fails();
        self.k.if_(self.k.ne(code, 0), || {
            self.update(Atomic::Max, self.draft.failure_counter(), code);
        });
    }

    /// Lets a CPU thread leave here if its statement is cancelled.
    pub fn poll(&self) {
        if !self.draft.on_gpu() {
            self.k.poll();
        }
    }

    /// This invocation's number in the dispatch.
    pub fn invocation(&self) -> Val {
        let k = &self.k;
        k.add(k.mul(k.builtin(Builtin::Workgroup), k.workgroup_size()), k.builtin(Builtin::Lane))
    }

    /// Shares the items below `count` among all invocations: in strides on the GPU, in morsels on the CPU.
    pub fn for_each(&self, count: Val, body: impl FnOnce(Val)) {
        self.for_each_by(count, MORSEL, body);
    }

    /// As `for_each`, where a CPU thread takes `morsel` items at once.
    pub fn for_each_by(&self, count: Val, morsel: u64, body: impl FnOnce(Val)) {
        let k = &self.k;
        if self.draft.on_gpu() {
            k.for_(self.invocation(), count, k.mul(k.builtin(Builtin::Workgroups), k.workgroup_size()), body);
        } else {
            self.for_each_morsel(count, morsel, |start, end| k.for_(start, end, 1, body));
        }
    }

    /// As `for_each`, but a workgroup's invocations run `body` together. It also gets whether the item exists.
    pub fn for_each_in_team(&self, count: Val, body: impl FnOnce(Val, Val)) {
        let (k, lanes) = (&self.k, self.k.workgroup_size());
        if !self.draft.on_gpu() {
            return self.for_each(count, |item| body(item, k.bool(true)));
        }
        let [first, stride] = [Builtin::Workgroup, Builtin::Workgroups].map(|builtin| k.mul(k.builtin(builtin), lanes));
        k.for_(first, count, stride, |first| {
            let item = k.add(first, k.builtin(Builtin::Lane));
            body(item, k.lt_unsigned(item, count));
        });
    }

    /// CPU only: runs `body` on the start and end of each morsel that this thread takes.
    pub fn for_each_morsel(&self, count: Val, morsel: u64, body: impl FnOnce(Val, Val)) {
        let k = &self.k;
        let morsel = self.number(morsel);
        let morsels = k.div_unsigned(k.add(count, k.sub(morsel, 1)), morsel);
        k.loop_(|| {
            let ticket = k.builtin(Builtin::Ticket);
            k.break_if(k.le_unsigned(morsels, ticket));
            let start = k.mul(ticket, morsel);
            body(start, k.min_unsigned(k.add(start, morsel), count));
        });
    }

    /// Shares the items below `count` among the invocations of each workgroup.
    pub fn for_each_in_workgroup(&self, count: u32, body: impl FnOnce(Val)) {
        self.k.for_(self.k.builtin(Builtin::Lane), count, self.k.workgroup_size(), body);
    }

    /// Workgroup memory that holds zeros after the next barrier.
    pub fn zeroed_workgroup_memory(&self, words: u32) -> RegionId {
        let region = self.k.workgroup_memory(words);
        self.for_each_in_workgroup(words, |word| self.k.store_word(region, word, 0));
        region
    }

    pub fn load_record(&self, region: RegionId, index: Val, stride: u32, words: std::ops::Range<u32>) -> Vec<Val> {
        let base = self.k.mul(index, stride);
        words.map(|word| self.k.load_word(region, self.k.add(base, word))).collect()
    }

    pub fn store_words(&self, region: RegionId, first: Val, words: &[Val]) {
        for (offset, &word) in (0_u32..).zip(words) {
            self.k.store_word(region, self.k.add(first, offset), word);
        }
    }

    /// Bit `index` of a bitmap, as an `I32`.
    pub fn bit(&self, bitmap: RegionId, index: Val) -> Val {
        let k = &self.k;
        k.and(k.shr(k.load_word(bitmap, k.shr(index, 5)), index), 1)
    }
}

impl Emitter for Context<'_> {
    fn k(&self) -> &Builder {
        &self.k
    }

    fn fail_if(&self, condition: Val, error: Error) {
        self.k.if_(condition, || {
            self.note_fails();
            let code = self.draft.failure_code(error.at(self.span.get()));
            self.update(Atomic::Max, self.draft.failure_counter(), self.number(code));
        });
    }
}
