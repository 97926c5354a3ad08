//! The catalog as tables: `information_schema` and `pragma_table_info`.

use sqlparser::ast::Ident;
use yokedb_ir::DataType::{self, BigInt, Boolean, Integer, Varchar};
use yokedb_ir::{Error, Field, Result, Value};

use super::name::default_name;
use super::{Binder, Bound, unknown};
use crate::parse::span;

const TABLES: &[(&str, DataType)] = &[(
    "table_catalog table_schema table_name table_type self_referencing_column_name reference_generation
    user_defined_type_catalog user_defined_type_schema user_defined_type_name is_insertable_into is_typed commit_action
    TABLE_COMMENT",
    Varchar,
)];

const COLUMNS: &[(&str, DataType)] = &[
    ("table_catalog table_schema table_name column_name", Varchar),
    ("ordinal_position", Integer),
    ("column_default is_nullable data_type", Varchar),
    ("character_maximum_length character_octet_length", Integer),
    ("numeric_precision numeric_precision_radix numeric_scale datetime_precision", Integer),
    ("interval_type", Varchar),
    ("interval_precision", Integer),
    ("character_set_catalog character_set_schema character_set_name", Varchar),
    ("collation_catalog collation_schema collation_name domain_catalog domain_schema domain_name", Varchar),
    ("udt_catalog udt_schema udt_name scope_catalog scope_schema scope_name", Varchar),
    ("maximum_cardinality", BigInt),
    ("dtd_identifier", Varchar),
    ("is_self_referencing is_identity", Boolean),
    ("identity_generation identity_start identity_increment identity_maximum identity_minimum", Varchar),
    ("identity_cycle", Boolean),
    ("is_generated generation_expression", Varchar),
    ("is_updatable", Boolean),
    ("COLUMN_COMMENT", Varchar),
];

const TABLE_INFO: &[(&str, DataType)] =
    &[("cid", Integer), ("name type", Varchar), ("notnull", Boolean), ("dflt_value", Varchar), ("pk", Boolean)];

/// The values of a row that are not NULL, by their columns' names.
type Row = Vec<(&'static str, Value)>;

impl Binder<'_> {
    pub(super) fn information_schema(&mut self, name: &Ident) -> Result<Bound> {
        let mut tables = self.catalog.names();
        tables.sort_by_key(|table| (self.is_temporary(table), table.clone()));
        match name.value.to_ascii_lowercase().as_str() {
            "tables" => self.sparse_table(TABLES, tables.iter().map(|table| self.table_row(table)).collect()),
            "columns" => self.sparse_table(COLUMNS, tables.iter().flat_map(|table| self.column_rows(table)).collect()),
            other => Err(Error::unsupported(format!("information_schema.{other}")).at(span(name.span))),
        }
    }

    pub(super) fn table_info(&mut self, table: &str) -> Result<Bound> {
        if self.catalog.relation(table).is_none() {
            return Err(unknown("table", &Ident::new(table), self.catalog.names()));
        }
        let rules = self.catalog.rules(table);
        let row = |(at, (name, ty)): (usize, (String, String))| {
            vec![
                ("cid", Value::Int(at as i128)),
                ("name", name.as_str().into()),
                ("type", ty.as_str().into()),
                ("notnull", rules.not_null.contains(&at).into()),
                ("dflt_value", default_text(&rules, at)),
                ("pk", rules.keys.iter().any(|key| key.primary && key.columns.contains(&at)).into()),
            ]
        };
        let columns = self.relation_columns(table).into_iter().map(|(field, ty)| (field.name, ty));
        self.sparse_table(TABLE_INFO, columns.enumerate().map(row).collect())
    }

    fn identity(&self, table: &str) -> Row {
        let database = if self.is_temporary(table) { "temp" } else { "memory" };
        vec![("table_catalog", database.into()), ("table_schema", "main".into()), ("table_name", table.into())]
    }

    fn table_row(&self, table: &str) -> Row {
        let (kind, is_insertable, on_commit) = match self.catalog.relation(table) {
            Some(crate::Relation::View(_)) => ("VIEW", "NO", Value::Null),
            _ if self.is_temporary(table) => ("LOCAL TEMPORARY", "YES", "PRESERVE".into()),
            _ => ("BASE TABLE", "YES", Value::Null),
        };
        let mut row = self.identity(table);
        row.extend([("table_type", kind.into()), ("is_insertable_into", is_insertable.into())]);
        row.extend([("is_typed", "NO".into()), ("commit_action", on_commit)]);
        row
    }

    fn column_rows(&self, table: &str) -> Vec<Row> {
        let (rules, identity) = (self.catalog.rules(table), self.identity(table));
        let row = |(at, (field, ty)): (usize, (Field, String))| {
            let mut row = identity.clone();
            row.extend([
                ("column_name", field.name.as_str().into()),
                ("ordinal_position", Value::Int(at as i128 + 1)),
                ("column_default", default_text(&rules, at)),
                ("is_nullable", if rules.not_null.contains(&at) { "NO" } else { "YES" }.into()),
                ("data_type", ty.as_str().into()),
                ("is_generated", "NEVER".into()),
            ]);
            let names = ["numeric_precision", "numeric_precision_radix", "numeric_scale"];
            row.extend(
                names.into_iter().zip(precision(field.ty).into_iter().flatten().map(|it| Value::Int(it.into()))),
            );
            row
        };
        self.relation_columns(table).into_iter().enumerate().map(row).collect()
    }

    fn sparse_table(&mut self, columns: &[(&str, DataType)], rows: Vec<Row>) -> Result<Bound> {
        let fields = columns.iter().flat_map(|&(names, ty)| names.split_whitespace().map(move |name| (name, ty)));
        let fields: Vec<_> = fields.map(|(name, ty)| Field { name: name.to_owned(), ty }).collect();
        let cell =
            |row: &Row, name: &str| row.iter().find(|cell| cell.0 == name).map_or(Value::Null, |it| it.1.clone());
        let rows: Vec<_> = rows.iter().map(|row| fields.iter().map(|field| cell(row, &field.name)).collect()).collect();
        self.scan("VALUES", self.catalog.constant_table(fields, &rows)?)
    }
}

fn default_text(rules: &crate::Rules, column: usize) -> Value {
    rules.default_of(column).map_or(Value::Null, |default| default_name(&default.expr).as_str().into())
}

/// A number's digits, their radix, and those of them after the point.
fn precision(ty: DataType) -> Option<[u32; 3]> {
    match ty {
        DataType::Decimal { width, scale } => Some([width.into(), 10, scale.into()]),
        DataType::Float => Some([24, 2, 0]),
        DataType::Double => Some([53, 2, 0]),
        _ => ty.range().filter(|_| ty.is_integer() && !ty.is_unsigned()).map(|range| [range.bits(), 2, 0]),
    }
}
