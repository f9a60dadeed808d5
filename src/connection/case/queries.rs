//! The names in queries. Each function returns the columns of its result.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, PipeOperator, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableFactor, WildcardAdditionalOptions,
    visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::Resolver;
use super::expressions::path_of;
use super::scope::{
    Column, Relation, Scope, adopt_spellings, alias_for, aliased, last_part, spelling,
};

impl Resolver<'_> {
    pub(super) fn query(&mut self, query: &mut Query) -> Result<Vec<Column>> {
        let outer_tables = self.common_tables.len();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            // The recursive term reads the columns of the first.
            if is_recursive && let SetExpr::SetOperation { left, .. } = &mut *table.query.body {
                let columns = self.set(left)?;
                self.scopes.pop();
                self.common_tables.push(aliased(None, columns, Some(&table.alias)));
            }
            let columns = self.query(&mut table.query)?;
            self.common_tables.push(aliased(None, columns, Some(&table.alias)));
        }
        let columns = self.set(&mut query.body)?;
        self.results(&mut query.order_by)?;
        for stage in &mut query.pipe_operators {
            self.results(stage)?;
            if let PipeOperator::Select { exprs } | PipeOperator::Extend { exprs } = stage {
                let aliases = exprs.iter().filter_map(|item| match item {
                    SelectItem::ExprWithAlias { alias, .. } => Some(Column::named(spelling(alias))),
                    _ => None,
                });
                self.scope().aliases.extend(aliases);
            }
        }
        self.scopes.pop();
        self.expressions(&mut query.limit_clause)?;
        self.common_tables.truncate(outer_tables);
        Ok(columns)
    }

    /// Leaves the scope of an `ORDER BY` that follows.
    fn set(&mut self, body: &mut SetExpr) -> Result<Vec<Column>> {
        let columns = match body {
            SetExpr::Select(select) => return self.select(select),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { .. } => {
                // A long chain of unions leans to the left, too deep for recursion.
                let (mut first, mut others) = (body, Vec::new());
                while let SetExpr::SetOperation { left, right, set_quantifier, .. } = first {
                    others.push((right, set_quantifier.to_string().ends_with("BY NAME")));
                    first = left;
                }
                let mut columns = self.set(first)?;
                for (other, is_by_name) in others.into_iter().rev() {
                    self.scopes.pop();
                    let mut own = self.set(other)?;
                    if is_by_name {
                        let names = Vec::from_iter(columns.iter().map(|it| it.name.clone()));
                        if adopt_spellings(&mut own, &names) {
                            rename(other, &own)?;
                        }
                        columns.extend(own.into_iter().filter(|it| !names.contains(&it.name)));
                    }
                }
                self.scopes.pop();
                columns
            }
            SetExpr::Insert(statement)
            | SetExpr::Update(statement)
            | SetExpr::Delete(statement) => self.statement(statement).map(|()| Vec::new())?,
            SetExpr::Values(values) => {
                self.expressions(values)?;
                let width = values.rows.first().map_or(0, |row| row.len());
                (1..=width).map(|number| Column::named(format!("column{number}"))).collect()
            }
            other => self.expressions(other).map(|()| Vec::new())?,
        };
        let relations = vec![Relation { name: None, columns: columns.clone() }];
        self.scopes.push(Scope { relations, aliases: Vec::new() });
        Ok(columns)
    }

    fn select(&mut self, select: &mut Select) -> Result<Vec<Column>> {
        self.scopes.push(Scope::default());
        let all = self.from(&mut select.from)?;
        self.expressions(&mut select.selection)?;
        let (mut columns, mut aliases) = (Vec::new(), Vec::new());
        for item in &mut select.projection {
            self.expressions(item)?;
            match item {
                SelectItem::UnnamedExpr(expr) => columns.push(self.output(expr)?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    aliases.push(Column { name: spelling(alias), ..self.output(expr)? });
                    columns.extend(aliases.last().cloned());
                }
                SelectItem::Wildcard(options) => columns.extend(expand(all.clone(), options)?),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    let relation = last_part(name)
                        .map(|ident| self.scope().relation(ident))
                        .transpose()?
                        .flatten();
                    columns.extend(expand(
                        relation.map(|it| it.columns.clone()).unwrap_or_default(),
                        options,
                    )?);
                }
                _ => {}
            }
        }
        self.scope().aliases = aliases;
        self.expressions(&mut select.group_by)?;
        self.expressions(&mut select.named_window)?;
        self.expressions(&mut select.distribute_by)?;
        self.results(&mut select.distinct)?;
        self.expressions(&mut select.qualify)?;
        // In HAVING, a column that is grouped by comes before an alias.
        let mut grouped = Vec::new();
        let _ = visit_expressions_mut(&mut select.group_by, |expr| {
            grouped.extend(path_of(expr).and_then(|path| Some(path.last()?.value.to_lowercase())));
            ControlFlow::<()>::Continue(())
        });
        let aliases = self.scope().aliases.clone();
        self.scope().aliases.retain(|alias| !grouped.contains(&alias.name.to_lowercase()));
        self.results(&mut select.having)?;
        self.scope().aliases = aliases;
        Ok(columns)
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a statement or a SELECT has opened one")
    }

    /// The column that an item without an alias gives. DataFusion names any but a column by itself.
    fn output(&self, expr: &mut Expr) -> Result<Column> {
        let found =
            path_of(expr).map(|mut path| self.path(&mut path, false)).transpose()?.flatten();
        let unknown =
            |expr: &mut Expr| path_of(expr).and_then(|path| path.last().map(|it| spelling(it)));
        Ok(found.unwrap_or_else(|| Column::named(unknown(expr).unwrap_or_default())))
    }
}

/// Puts `body` under a `SELECT` that gives its result these `columns`.
fn rename(body: &mut SetExpr, columns: &[Column]) -> Result<()> {
    let mut outer = Parser::new(&GenericDialect)
        .try_with_sql("SELECT * FROM (SELECT 1)")
        .and_then(|mut it| it.parse_select())
        .map_err(|cause| DataFusionError::SQL(cause.into(), None))?;
    if let TableFactor::Derived { subquery, alias, .. } = &mut outer.from[0].relation {
        std::mem::swap(&mut *subquery.body, body);
        *alias = Some(alias_for("renamed", columns));
    }
    *body = SetExpr::Select(Box::new(outer));
    Ok(())
}

/// The columns of a `*` over these.
fn expand(
    mut columns: Vec<Column>,
    options: &mut WildcardAdditionalOptions,
) -> Result<Vec<Column>> {
    for item in options.opt_replace.iter_mut().flat_map(|it| &mut it.items) {
        Column::find(&mut item.column_name, columns.iter())?;
    }
    let excluded = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &mut [],
    };
    let excepted = options
        .opt_except
        .iter_mut()
        .flat_map(|it| [&mut it.first_element].into_iter().chain(&mut it.additional_elements));
    for ident in excluded.iter_mut().filter_map(last_part).chain(excepted) {
        Column::find(ident, columns.iter())?;
        columns.retain(|column| column.name != spelling(ident));
    }
    Ok(columns)
}
