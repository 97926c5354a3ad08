//! Expressions written as formulas. The first error in making one is kept until the formula is finished.

use std::ops::{Add, Div, Mul, Rem, Sub};

use yokedb_ir::{CastFailure, Comparison, DataType, Expr, ExprKind, Result};

use super::call::call;
use super::operator::{choose, comparison};
use crate::plan::expr::{self, bigint, boolean, double};

#[derive(Clone)]
pub(crate) struct Term(pub Result<Expr>);

macro_rules! conversions {
    ($($from:ty => $convert:expr),*) => {$(
        impl From<$from> for Term {
            fn from(value: $from) -> Self {
                Self($convert(value))
            }
        }
    )*};
}

conversions! {
    Expr => Ok,
    &Expr => |expr: &Expr| Ok(expr.clone()),
    &Term => |term: &Term| term.0.clone(),
    bool => |truth| Ok(boolean(truth)),
    i64 => |number| Ok(bigint(number)),
    f64 => |number| Ok(double(number))
}

macro_rules! operators {
    ($($operator:ident $method:ident $symbol:literal),*) => {$(
        impl<T: Into<Term>> $operator<T> for Term {
            type Output = Term;

            fn $method(self, other: T) -> Term {
                self.with($symbol, other)
            }
        }

        impl<T: Into<Term>> $operator<T> for &Term {
            type Output = Term;

            fn $method(self, other: T) -> Term {
                self.with($symbol, other)
            }
        }
    )*};
}

operators!(Add add "+", Sub sub "-", Mul mul "*", Div div "/", Rem rem "%");

macro_rules! comparisons {
    ($($method:ident $test:ident),*) => {$(
        pub fn $method(&self, other: impl Into<Term>) -> Self {
            self.join(other, |a, b| comparison(Comparison::$test, a, b))
        }
    )*};
}

impl Term {
    comparisons!(eq Eq, lt Lt, le Le, gt Gt, ge Ge, same NotDistinct);

    pub fn all(terms: impl IntoIterator<Item = Self>) -> Result<Vec<Expr>> {
        terms.into_iter().map(|term| term.0).collect()
    }

    pub fn call(name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self(Self::all(arguments).and_then(|arguments| call(name, arguments)))
    }

    pub fn ty(&self) -> DataType {
        self.0.as_ref().map_or(DataType::Null, |expr| expr.ty)
    }

    pub fn is_true(&self) -> bool {
        self.0.as_ref().is_ok_and(expr::is_true)
    }

    /// A function of this alone.
    pub fn apply(&self, function: &str) -> Self {
        Self::call(function, [self.clone()])
    }

    /// A function of this and another.
    pub fn with(&self, function: &str, other: impl Into<Self>) -> Self {
        Self::call(function, [self.clone(), other.into()])
    }

    /// The nearest value from `least` to `most`. NULL gives `least`.
    pub fn clamp(&self, least: impl Into<Self>, most: impl Into<Self>) -> Self {
        self.with("greatest", least).with("least", most)
    }

    pub fn cast(&self, ty: DataType) -> Self {
        Self(self.0.clone().and_then(|expr| super::types::convert(expr, ty)))
    }

    /// NULL where the value does not fit.
    pub fn try_cast(&self, ty: DataType) -> Self {
        self.map(|expr| Expr::new(ExprKind::Cast(Box::new(expr), CastFailure::Null), ty))
    }

    pub fn double(&self) -> Self {
        self.cast(DataType::Double)
    }

    /// Whether it is not NULL.
    pub fn exists(&self) -> Self {
        self.map(|expr| expr.as_literal().map(|value| boolean(!value.is_null())).unwrap_or(expr::is_not_null(expr)))
    }

    pub fn not(&self) -> Self {
        self.map(expr::not)
    }

    pub fn and(&self, other: impl Into<Self>) -> Self {
        self.join(other, |a, b| Ok(expr::and([a, b].into_iter().flat_map(expr::conjuncts).collect())))
    }

    pub fn or(&self, other: impl Into<Self>) -> Self {
        self.join(other, |a, b| Ok(expr::or(vec![a, b])))
    }

    /// NULL unless the condition is true.
    pub fn only_if(&self, condition: impl Into<Self>) -> Self {
        self.join(condition, |value, test| Ok(if expr::is_true(&test) { value } else { expr::when(test, value) }))
    }

    /// `other` where the condition is true.
    pub fn unless(&self, condition: impl Into<Self>, other: impl Into<Self>) -> Self {
        self.join(other, |value, other| choose(vec![(condition.into().0?, other)], value))
    }

    /// `other` where this is NULL.
    pub fn or_else(&self, other: impl Into<Self>) -> Self {
        self.join(other.into().cast(self.ty()), |a, b| Ok(expr::coalesce(a, b)))
    }

    fn map(&self, make: impl FnOnce(Expr) -> Expr) -> Self {
        Self(self.0.clone().map(make))
    }

    fn join(&self, other: impl Into<Self>, make: impl FnOnce(Expr, Expr) -> Result<Expr>) -> Self {
        Self(self.0.clone().and_then(|expr| make(expr, other.into().0?)))
    }
}
