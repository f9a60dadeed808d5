//! The names in queries and their `FROM` clauses. Each function returns the columns of its result.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TableAlias, TableAliasColumnDef, TableFactor,
    TableWithJoins, WildcardAdditionalOptions,
};

use super::expressions::path_of;
use super::scope::{Column, Relation, Scope, last_part, spelling};
use super::{Resolver, respell_columns};
use crate::tables::find_name;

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
        self.expressions(&mut query.pipe_operators)?;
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
                while let SetExpr::SetOperation { left, right, .. } = first {
                    others.push(right);
                    first = left;
                }
                let columns = self.set(first)?;
                for other in others {
                    self.scopes.pop();
                    self.set(other)?;
                }
                self.scopes.pop();
                columns
            }
            SetExpr::Insert(statement)
            | SetExpr::Update(statement)
            | SetExpr::Delete(statement) => self.statement(statement).map(|()| Vec::new())?,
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
        self.results(&mut select.having)?;
        self.results(&mut select.qualify)?;
        Ok(columns)
    }

    fn scope(&mut self) -> &mut Scope {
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

    pub(super) fn from(&mut self, tables: &mut [TableWithJoins]) -> Result<Vec<Column>> {
        Ok(tables.iter_mut().map(|table| self.joined(table)).collect::<Result<Vec<_>>>()?.concat())
    }

    pub(super) fn joined(&mut self, table: &mut TableWithJoins) -> Result<Vec<Column>> {
        let mut columns = self.factor(&mut table.relation)?;
        for join in &mut table.joins {
            let mut right = self.factor(&mut join.relation)?;
            let keys = match constraint_of(&mut join.join_operator) {
                Some(JoinConstraint::Natural) => columns.iter().map(|it| it.name.clone()).collect(),
                Some(JoinConstraint::Using(names)) => {
                    respell_columns(&mut *names, &columns)?;
                    names.iter_mut().filter_map(last_part).map(|it| spelling(it)).collect()
                }
                _ => Vec::new(),
            };
            self.respell_keys(&mut join.relation, &mut right, &keys);
            self.expressions(&mut join.join_operator)?;
            columns.extend(right.into_iter().filter(|it| !keys.contains(&it.name)));
        }
        Ok(columns)
    }

    /// DataFusion joins only columns of the same spelling. So those of the `right` table that are
    /// like `keys` get theirs, through a list of aliases.
    fn respell_keys(&mut self, right: &mut TableFactor, columns: &mut [Column], keys: &[String]) {
        let (TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. }) = right else {
            return;
        };
        let mut is_changed = false;
        for key in keys {
            let index = find_name(key, columns.iter().map(|it| it.name.as_str()));
            if let Some(column) =
                index.map(|index| &mut columns[index]).filter(|it| !keys.contains(&it.name))
            {
                (column.name, is_changed) = (key.clone(), true);
            }
        }
        let number = self.scope().relations.len();
        let Some(relation) = self.scope().relations.last_mut().filter(|_| is_changed) else {
            return;
        };
        relation.columns = columns.to_vec();
        let quoted = |name: &str| Ident::with_quote('"', name);
        let name = quoted(relation.name.get_or_insert_with(|| format!("subquery_{number}")));
        let define = |(column, number): (&Column, usize)| {
            let name = if column.name.is_empty() {
                quoted(&format!("column_{number}"))
            } else {
                quoted(&column.name)
            };
            TableAliasColumnDef { name, data_type: None }
        };
        *alias = Some(TableAlias {
            explicit: true,
            name,
            columns: columns.iter().zip(1..).map(define).collect(),
            at: None,
        });
    }

    /// Adds its relations to the scope.
    fn factor(&mut self, factor: &mut TableFactor) -> Result<Vec<Column>> {
        let relation = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let columns = self.columns_of(name);
                aliased(last_part(name).map(|it| spelling(it)), columns, alias.as_ref())
            }
            TableFactor::Derived { subquery, alias, .. } => {
                aliased(None, self.query(subquery)?, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                match (self.joined(table_with_joins)?, alias) {
                    (columns, None) => return Ok(columns),
                    (columns, alias) => aliased(None, columns, alias.as_ref()),
                }
            }
            other => {
                self.expressions(other)?;
                let (TableFactor::Table { alias, .. }
                | TableFactor::Function { alias, .. }
                | TableFactor::UNNEST { alias, .. }) = other
                else {
                    return Ok(Vec::new());
                };
                aliased(None, Vec::new(), alias.as_ref())
            }
        };
        self.scope().relations.push(relation.clone());
        Ok(relation.columns)
    }
}

fn aliased(name: Option<String>, mut columns: Vec<Column>, alias: Option<&TableAlias>) -> Relation {
    let Some(alias) = alias else { return Relation { name, columns } };
    columns.resize(columns.len().max(alias.columns.len()), Column::named(String::new()));
    columns
        .iter_mut()
        .zip(&alias.columns)
        .for_each(|(column, it)| column.name = spelling(&it.name));
    Relation { name: Some(spelling(&alias.name)), columns }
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

fn constraint_of(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(it) | Inner(it) | Left(it) | LeftOuter(it) | Right(it) | RightOuter(it)
        | FullOuter(it) | Semi(it) | LeftSemi(it) | RightSemi(it) | Anti(it) | LeftAnti(it)
        | RightAnti(it) => Some(it),
        _ => None,
    }
}
