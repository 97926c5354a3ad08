//! One version of the tables, views and indexes, by names that match without regard to ASCII case.

use std::collections::BTreeMap;
use std::sync::Arc;

use yokedb_frontend::{ColumnDefault, Definitions, OnExisting, RelationKind, View};
use yokedb_ir::column::Table;
use yokedb_ir::index::Index;
use yokedb_ir::{Error, Result};
use yokedb_storage::StoredTable;

use super::did_you_mean;

#[derive(Clone, Default)]
pub struct Catalog {
    entries: BTreeMap<Arc<str>, Entry>,
    created: u64,
    pub definitions: Arc<Definitions>,
}

#[derive(Clone)]
pub struct Entry {
    /// As it was written.
    pub name: Arc<str>,
    /// Stays through appends, and tells a table from one that replaced it.
    pub identity: u64,
    pub relation: Relation,
    /// How often a table's rows have been changed or deleted.
    pub rewrites: u64,
    pub defaults: Arc<[ColumnDefault]>,
    pub temporary: bool,
}

#[derive(Clone)]
pub enum Relation {
    Table(Arc<StoredTable>),
    View(View),
}

impl Relation {
    fn kind(&self) -> RelationKind {
        match self {
            Self::Table(_) => RelationKind::Table,
            Self::View(_) => RelationKind::View,
        }
    }
}

impl Catalog {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(&*name.to_ascii_lowercase())
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.entries.get_mut(&*name.to_ascii_lowercase())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.values().map(|entry| &*entry.name)
    }

    /// Whether `CREATE` would make something.
    pub fn admits(&self, kind: RelationKind, name: &str, on_existing: OnExisting) -> Result<bool> {
        let Some(existing) = self.get(name) else { return Ok(true) };
        let found = existing.relation.kind();
        match on_existing {
            OnExisting::Keep => Ok(false),
            OnExisting::Replace if found == kind => Ok(true),
            OnExisting::Replace => Err(wrong_kind(name, found, kind)),
            OnExisting::Fail => Err(Error::invalid(format!("the {} `{}` already exists", noun(found), existing.name))
                .hint((found == kind).then(|| "`CREATE OR REPLACE` replaces it".to_owned()))),
        }
    }

    pub fn create(&mut self, name: &str, relation: Relation, on_existing: OnExisting) -> Result<()> {
        self.create_with_defaults(name, relation, Vec::new(), false, on_existing)
    }

    pub fn create_with_defaults(
        &mut self,
        name: &str,
        relation: Relation,
        defaults: Vec<ColumnDefault>,
        temporary: bool,
        on_existing: OnExisting,
    ) -> Result<()> {
        if self.admits(relation.kind(), name, on_existing)? {
            self.created += 1;
            let (identity, defaults) = (self.created, defaults.into());
            let entry = Entry { name: name.into(), identity, relation, rewrites: 0, defaults, temporary };
            self.entries.insert(name.to_ascii_lowercase().into(), entry);
        }
        Ok(())
    }

    /// Makes a table that was altered a new one, to statements that are under way.
    pub fn redefine(&mut self, name: &str, new_name: Option<&str>) -> Result<()> {
        let Some(Entry { name, relation, defaults, temporary, .. }) = self.entries.remove(&*name.to_ascii_lowercase())
        else {
            return Ok(());
        };
        let created = self.create_with_defaults(
            new_name.unwrap_or(&name),
            relation,
            defaults.to_vec(),
            temporary,
            OnExisting::Fail,
        );
        created.map_err(|error| Error { hint: None, ..error })
    }

    pub fn remove(&mut self, kind: RelationKind, name: &str) -> Result<()> {
        let Some(existing) = self.get(name) else {
            return Err(
                Error::invalid(format!("unknown {} `{name}`", noun(kind))).hint(did_you_mean(name, self.names()))
            );
        };
        if existing.relation.kind() != kind {
            return Err(wrong_kind(name, existing.relation.kind(), kind));
        }
        self.entries.remove(&*name.to_ascii_lowercase());
        Ok(())
    }

    /// An index and its table. Indexes have names of their own, which tables and views may share.
    pub fn index(&self, name: &str) -> Result<(&StoredTable, &Index)> {
        let tables = self.entries.values().filter_map(|entry| match &entry.relation {
            Relation::Table(table) => Some(&**table),
            Relation::View(_) => None,
        });
        let all = tables.flat_map(|table| table.indexes().iter().map(move |index| (table, &**index)));
        all.clone().find(|(_, index)| index.definition.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let nearest = did_you_mean(name, all.map(|(_, index)| &*index.definition.name));
            Error::invalid(format!("unknown index `{name}`")).hint(nearest)
        })
    }

    pub fn remove_index(&mut self, name: &str) -> Result<()> {
        let name = self.index(name)?.1.definition.name.clone();
        for entry in self.entries.values_mut() {
            if let Relation::Table(table) = &mut entry.relation
                && table.indexes().iter().any(|index| index.definition.name == name)
            {
                *table = Arc::new(table.without_index(&name));
            }
        }
        Ok(())
    }
}

fn wrong_kind(name: &str, found: RelationKind, wanted: RelationKind) -> Error {
    Error::invalid(format!("`{name}` is a {}, not a {}", noun(found), noun(wanted)))
        .hint(format!("`DROP {}` removes it", noun(found).to_uppercase()))
}

fn noun(kind: RelationKind) -> &'static str {
    match kind {
        RelationKind::Table => "table",
        RelationKind::View => "view",
    }
}
