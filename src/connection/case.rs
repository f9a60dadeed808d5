//! Names with upper-case letters and no quotes. SQL folds them to lower case; here they count as
//! they are written if that finds nothing.

use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ObjectName, ObjectNamePart};

use super::advice::unknown_name;

/// `state` is that of `context`.
pub async fn plan(
    context: &SessionContext,
    mut state: SessionState,
    mut statement: Statement,
) -> Result<LogicalPlan> {
    if state.config_options().sql_parser.enable_ident_normalization {
        targets(&mut statement).iter_mut().for_each(|name| settle(context, name));
    }
    let folded = match state.statement_to_plan(statement.clone()).await {
        Err(error) if unknown_name(&error).is_some() => error,
        outcome => return outcome,
    };
    state.config_mut().options_mut().sql_parser.enable_ident_normalization = false;
    state.statement_to_plan(statement).await.map_err(|as_written| {
        let name = |error| unknown_name(error).map(str::to_lowercase);
        if name(&as_written) == name(&folded) { folded } else { as_written }
    })
}

/// What the statement creates, replaces or drops.
fn targets(statement: &mut Statement) -> &mut [ObjectName] {
    match statement {
        Statement::CreateExternalTable(table) => std::slice::from_mut(&mut table.name),
        Statement::Statement(statement) => match &mut **statement {
            ast::Statement::CreateTable(table) => std::slice::from_mut(&mut table.name),
            ast::Statement::CreateView(view) => std::slice::from_mut(&mut view.name),
            ast::Statement::Drop { names, .. } => names,
            _ => &mut [],
        },
        _ => &mut [],
    }
}

/// Makes a name mean one table, however the rest of its statement is read: the one that is spelt
/// so, or else the folded one.
fn settle(context: &SessionContext, name: &mut ObjectName) {
    let Some(ObjectNamePart::Identifier(table)) = name.0.last_mut() else { return };
    let exists = context.table_exist(TableReference::bare(table.value.clone())).unwrap_or(false);
    if table.quote_style.replace('"').is_none() && !exists {
        table.value.make_ascii_lowercase();
    }
}
