//! Macros and variables. They belong to a database's catalog, but only the binder reads them.

use std::collections::HashMap;

use yokedb_ir::{DataType, Value};

use crate::Parsed;

/// Cheap to clone while it is small.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    /// Each is its CREATE MACRO. Names are in lower case.
    pub(crate) macros: HashMap<String, Parsed>,
    pub(crate) variables: HashMap<String, (Value, DataType)>,
}

/// What a statement makes of a name. `None` removes it.
#[derive(Debug)]
pub enum Definition {
    Macro(String, Option<Parsed>),
    Variable(String, Option<(Value, DataType)>),
}

impl Definitions {
    pub fn apply(&mut self, definition: Definition) {
        fn set<T>(all: &mut HashMap<String, T>, name: String, meaning: Option<T>) {
            all.remove(&name);
            all.extend(meaning.map(|meaning| (name, meaning)));
        }
        match definition {
            Definition::Macro(name, parsed) => set(&mut self.macros, name, parsed),
            Definition::Variable(name, value) => set(&mut self.variables, name, value),
        }
    }
}
