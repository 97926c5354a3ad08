//! `COLLATE` on an operand of a comparison, or on a key of ORDER BY. All the operands become their sort keys.

use sqlparser::ast;
use yokedb_ir::{DataType, Error, Expr, Result};

use super::Binder;
use super::call::call;
use super::operator::unparenthesized;

/// The function that each part of a collation's name stands for, if it changes anything.
const COLLATIONS: &[(&str, Option<&str>)] = &[
    ("nocase", Some("lower")),
    ("noaccent", Some("strip_accents")),
    ("nfc", Some("nfc_normalize")),
    ("binary", None),
    ("c", None),
    ("posix", None),
];

impl Binder<'_> {
    /// Binds expressions that are compared with each other.
    pub(super) fn compared<'e>(&mut self, operands: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Expr>> {
        let (operands, mut collations): (Vec<_>, Vec<_>) = operands.into_iter().map(split).unzip();
        collations.retain(Option::is_some);
        collations.dedup();
        let operands = self.exprs(operands)?;
        match &collations[..] {
            [] => Ok(operands),
            [Some(collation)] => operands.into_iter().map(|operand| key(operand, collation)).collect(),
            _ => Err(Error::invalid("the operands have different collations")),
        }
    }

    /// As `compared`, where a star cannot stand for several.
    pub(super) fn each_compared<const N: usize>(&mut self, operands: [&ast::Expr; N]) -> Result<[Expr; N]> {
        self.compared(operands)?.try_into().map_err(|_| Error::invalid("`*COLUMNS` cannot be an operand"))
    }
}

/// The expression, and its collation in lower case.
pub(super) fn split(expr: &ast::Expr) -> (&ast::Expr, Option<String>) {
    let ast::Expr::Collate { expr, collation } = unparenthesized(expr) else { return (expr, None) };
    let parts: Vec<_> = collation.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())).collect();
    (expr, Some(parts.join(".")))
}

/// Text that compares by its bytes as this does in a collation.
pub(super) fn key(text: Expr, collation: &str) -> Result<Expr> {
    if !matches!(text.ty, DataType::Varchar | DataType::Null) {
        return Err(Error::invalid(format!("COLLATE is for text, not for {}", text.ty)).at(text.span));
    }
    collation.split('.').try_fold(text, |text, part| match COLLATIONS.iter().find(|(name, _)| *name == part) {
        Some((_, Some(function))) => call(function, vec![text]),
        Some((_, None)) => Ok(text),
        None => Err(Error::unsupported(format!("the collation `{}`", part.escape_debug()))),
    })
}
