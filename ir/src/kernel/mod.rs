//! Kernel IR: small, typed and structured. Every operator is written in it once, and both back ends translate it.
//!
//! A dispatch runs workgroups of invocations, in no order and with no promise of progress between workgroups.
//! Memory is regions addressed by index, never by pointer, and every access must be in bounds.

mod builder;
mod evaluate;
mod operands;
mod print;
mod verify;

pub use builder::{Builder, Lock, Operand, Request, Team, Val, Var};

/// Holds no value from a query, only its shape, so that it can be its own cache key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub name: String,
    /// Invocations in a workgroup: 1 on the CPU.
    pub workgroup_size: u32,
    /// The number of 32-bit parameters.
    pub params: u32,
    pub regions: Vec<Region>,
    /// Mutable variables, private to an invocation. Each is set before it is read.
    pub locals: Vec<Type>,
    pub values: Vec<ValueDef>,
    pub body: Block,
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RegionId(pub u32);

/// A constant is visible everywhere. Any other value is defined by one statement, and is visible from there to
/// the end of that statement's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueDef {
    pub ty: Type,
    /// The bits, zero-extended.
    pub constant: Option<u128>,
}

/// Integers have no sign; operations do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Type {
    Bool,
    I32,
    I64,
    I128,
    F32,
    F64,
    /// Sixteen bytes from one load. Only [`Op::Word`] and [`Op::LanesWithin`] take one; no local or constant is one.
    V128,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
            Self::I128 | Self::V128 => 128,
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::I128)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The narrowest integer type with this many bits, up to 128.
    pub fn holding(bits: u32) -> Self {
        match bits {
            0..=32 => Self::I32,
            33..=64 => Self::I64,
            _ => Self::I128,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub space: Space,
    /// The strongest use that the kernel makes of it.
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// A view of one of the program's buffers.
    Global,
    /// Shared by a workgroup's invocations, aligned to 16 bytes, and arbitrary at the start.
    Workgroup { words: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    /// Loads and stores of single words in such a region are relaxed atomics too.
    Atomic,
}

/// What a load or store moves, little-endian. An index counts these, and is an unsigned `I32` or an `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// Loaded as an `I32`, zero-extended. Only the CPU stores one.
    U8,
    /// Loaded as an `I32`, zero-extended. Only the CPU stores one.
    U16,
    U32,
    U64,
    /// Only loaded, and only from a region that the kernel does not write.
    V128,
}

impl Element {
    pub fn bytes(self) -> u32 {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::U32 => 4,
            Self::U64 => 8,
            Self::V128 => 16,
        }
    }

    pub fn ty(self) -> Type {
        match self {
            Self::U8 | Self::U16 | Self::U32 => Type::I32,
            Self::U64 => Type::I64,
            Self::V128 => Type::V128,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    Let(ValueId, Op),
    Set(LocalId, ValueId),
    Store {
        region: RegionId,
        element: Element,
        index: ValueId,
        value: ValueId,
    },
    /// Brings a word towards the cache for a later access, and has no other effect. The GPU ignores it.
    Touch {
        region: RegionId,
        index: ValueId,
        access: Access,
    },
    If {
        condition: ValueId,
        then: Block,
        otherwise: Block,
    },
    /// Repeats until a `Break`.
    Loop(Block),
    /// Leaves the innermost loop. It ends its block.
    Break,
    /// Waits for the workgroup, and makes its writes to workgroup memory visible. All its invocations must reach it.
    Barrier,
    /// As `Barrier`, within a subgroup. Only for a GPU with [subgroups](crate::GpuLimits::subgroup_size).
    SubgroupBarrier,
    /// An acquire and release fence for global regions with [`Access::Atomic`]. All invocations of the workgroup must
    /// reach it. Between workgroups it holds only with [`device_fence`](crate::GpuLimits::device_fence).
    Fence,
    /// Ends the workgroup here and now if its statement is cancelled, as a ticket and a host call also do. It must hold
    /// no lock. The GPU ignores it.
    Poll,
    /// CPU only: calls one of the dispatch's host functions, with `I32` and `I64` arguments and results.
    HostCall {
        function: u32,
        arguments: Vec<ValueId>,
        results: Vec<ValueId>,
    },
}

/// The defined value's type is the result type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An `I32` that is the same throughout a dispatch.
    Param(u32),
    Builtin(Builtin),
    Get(LocalId),
    Unary(Unary, ValueId),
    Binary(Binary, ValueId, ValueId),
    Compare(Compare, ValueId, ValueId),
    Convert(Convert, ValueId),
    /// The second operand if the first is true, else the third.
    Select(ValueId, ValueId, ValueId),
    Load {
        region: RegionId,
        element: Element,
        index: ValueId,
    },
    /// Changes a word, with relaxed order, and gives its earlier value. On the CPU the operand may be an `I64`,
    /// and the index then counts those.
    Atomic {
        op: Atomic,
        region: RegionId,
        index: ValueId,
        operand: ValueId,
    },
    /// Word 0 to 3 of a `V128`.
    Word(ValueId, u8),
    /// An `I32` whose bit `i` says that lane `i` minus `low`, wrapping in the lane's width, is at most `span`,
    /// unsigned. `lane` is `U8`, `U16` or `U32`; `low` and `span` are `I32`s that fit it.
    LanesWithin {
        vector: ValueId,
        lane: Element,
        low: ValueId,
        span: ValueId,
    },
    /// Only for a GPU with [subgroups](crate::GpuLimits::subgroup_size). The whole subgroup must reach it.
    Subgroup(Collective, ValueId),
}

/// Each gives an `I32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// Bit `i` is the `Bool` of the subgroup's lane `i`.
    Ballot,
    /// The sum of the `I32`s of the subgroup's earlier lanes.
    SumBefore,
}

/// Each is an `I32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    /// The invocation's number within its workgroup.
    Lane,
    Workgroup,
    Workgroups,
    /// CPU only: 0, 1, 2 and so on, each given to one caller in the dispatch.
    Ticket,
    /// The subgroup's number within its workgroup, whose size must be a multiple of the subgroup's.
    Subgroup,
    /// The invocation's number within its subgroup.
    SubgroupLane,
}

/// The result has the operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Of a `Bool`, or of each bit of an integer.
    Not,
    CountOnes,
    /// Zero gives the type's width.
    LeadingZeros,
    /// Zero gives the type's width.
    TrailingZeros,
    /// Rounds a float down.
    Floor,
    /// Rounds a float to a whole number, halves to even.
    Nearest,
    /// Correctly rounded.
    Sqrt,
}

/// Operands and result have one type, but a shift's amount is an `I32`.
///
/// Integers wrap. Floats round as IEEE 754 does, to nearest even, with denormals and never fused; only the sign
/// and payload of a NaN are left open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// The upper half of the unsigned product of two `I32`s or `I64`s.
    MulHigh,
    /// Of floats; or signed and truncating, where the caller rules out a zero divisor and `MIN / -1`.
    Div,
    /// The caller rules out a zero divisor.
    DivUnsigned,
    /// Signed, with the dividend's sign. The caller rules out what it does for `Div`.
    Rem,
    RemUnsigned,
    /// Of `Bool`s or integers, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// The amount is taken modulo the width, in all three shifts.
    Shl,
    ShrSigned,
    ShrUnsigned,
}

/// Gives a `Bool`. Floats compare as in IEEE 754: with a NaN only `Ne` holds. `Bool`s take `Eq` and `Ne`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    /// Signed, or of floats.
    Lt,
    /// Signed, or of floats.
    Le,
    LtUnsigned,
    LeUnsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convert {
    /// A `Bool` or an integer to a wider integer.
    ZeroExtend,
    SignExtend,
    /// To a narrower integer.
    Truncate,
    /// Any signed integer to either float, rounded to nearest even.
    IntToFloat,
    /// Either float to any signed integer, towards zero. Where that does not fit, the result is arbitrary.
    FloatToInt,
    /// Between `F32` and `F64`, rounded to nearest even.
    FloatResize,
    /// Between a float and the integer of its width.
    Bitcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Add,
    Or,
    /// Unsigned.
    Max,
    /// Stores the operand if the word equals this value. It never fails spuriously.
    CompareExchange(ValueId),
}
