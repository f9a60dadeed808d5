//! Unquoted names match without regard to case, and an exact spelling wins.
//!
//! DataFusion folds them to lower case. So before a statement is planned, each one that stands for
//! another spelling is replaced by that, in quotes. Names that a statement makes up stay folded.

mod expressions;
mod from;
mod queries;
mod scope;

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, FromTable, Ident, ObjectName, TableObject, UpdateTableFromKind,
};

use self::scope::{Column, Relation, Scope, last_part};
pub use self::scope::{respell, spelling};

/// The columns of each table that a statement names, by the name as it is written there.
pub type Schemas = HashMap<ObjectName, SchemaRef>;

pub fn resolve(statement: &mut Statement, tables: &Schemas, state: &SessionState) -> Result<()> {
    let mut resolver = Resolver { tables, state, scopes: Vec::new(), common_tables: Vec::new() };
    match statement {
        Statement::Statement(statement) => resolver.statement(statement),
        Statement::Explain(explain) => resolve(&mut explain.statement, tables, state),
        Statement::CopyTo(copy) => {
            let columns = match &mut copy.source {
                CopyToSource::Query(query) => resolver.query(query)?,
                CopyToSource::Relation(name) => resolver.columns_of(name),
            };
            for key in &mut copy.partitioned_by {
                let quoted = key.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
                let mut name = quoted.map_or(Ident::new(key.as_str()), |it| {
                    Ident::with_quote('"', it.replace("\"\"", "\""))
                });
                respell(&mut name, columns.iter().map(|column| column.name.as_str()))?;
                *key = spelling(&name);
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

struct Resolver<'a> {
    tables: &'a Schemas,
    state: &'a SessionState,
    /// The innermost stands last, in both.
    scopes: Vec<Scope>,
    common_tables: Vec<Relation>,
}

impl Resolver<'_> {
    fn statement(&mut self, statement: &mut ast::Statement) -> Result<()> {
        self.scopes.push(Scope::default());
        match statement {
            ast::Statement::Explain { statement, .. }
            | ast::Statement::Prepare { statement, .. } => self.statement(statement)?,
            ast::Statement::Insert(insert) => {
                if let TableObject::TableName(table) = &mut insert.table {
                    respell_columns(&mut insert.columns, &self.columns_of(table))?;
                }
                self.expressions(&mut insert.source)?;
            }
            ast::Statement::Update(update) => {
                let columns = self.joined(&mut update.table)?;
                if let Some(
                    UpdateTableFromKind::AfterSet(tables) | UpdateTableFromKind::BeforeSet(tables),
                ) = &mut update.from
                {
                    self.from(tables)?;
                }
                for assignment in &mut update.assignments {
                    if let AssignmentTarget::ColumnName(name) = &mut assignment.target {
                        respell_columns([name], &columns)?;
                    }
                }
                self.expressions(&mut update.assignments)?;
                self.expressions(&mut update.selection)?;
            }
            ast::Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) =
                    &mut delete.from;
                self.from(tables)?;
                self.expressions(&mut delete.selection)?;
            }
            other => self.expressions(other)?,
        }
        self.scopes.pop();
        Ok(())
    }

    /// The columns of the table, or of the common table expression, that `name` stands for.
    fn columns_of(&self, name: &mut ObjectName) -> Vec<Column> {
        if name.0.len() == 1
            && let Some(ident) = last_part(name)
        {
            let mut common = self.common_tables.iter().rev();
            if let Some(table) = common
                .find(|it| matches!(respell(ident, it.name.as_deref().into_iter()), Ok(Some(_))))
            {
                return table.columns.clone();
            }
        }
        self.tables.get(name).map(|schema| Column::all_of(schema.fields())).unwrap_or_default()
    }
}

fn respell_columns<'a>(
    names: impl IntoIterator<Item = &'a mut ObjectName>,
    columns: &[Column],
) -> Result<()> {
    for name in names.into_iter().filter_map(last_part) {
        respell(name, columns.iter().map(|column| column.name.as_str()))?;
    }
    Ok(())
}

fn flow(outcome: Result<()>) -> ControlFlow<datafusion::error::DataFusionError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}
