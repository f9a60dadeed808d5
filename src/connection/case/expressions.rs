//! The names in expressions.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Function, Ident, Query, VisitMut, VisitorMut,
};

use super::scope::{Column, Relation, Scope, spelling};
use super::{Resolver, flow};

impl Resolver<'_> {
    /// Resolves all expressions and queries in `node`. A column is found before an alias.
    pub(super) fn expressions(&mut self, node: &mut impl VisitMut) -> Result<()> {
        self.walk(node, false)
    }

    /// As `expressions`, but outside of aggregates an alias is found first.
    pub(super) fn results(&mut self, node: &mut impl VisitMut) -> Result<()> {
        self.walk(node, true)
    }

    fn aggregates(&self, call: &Function) -> bool {
        call.over.is_some()
            || self.state.aggregate_functions().contains_key(&call.name.to_string().to_lowercase())
    }

    fn walk(&mut self, node: &mut impl VisitMut, prefers_aliases: bool) -> Result<()> {
        let mut walk =
            Walk { resolver: self, prefers_aliases, queries: 0, aggregates: 0, fields: Vec::new() };
        node.visit(&mut walk).break_value().map_or(Ok(()), Err)
    }

    /// The column or field that `path` leads to, if it is known. It may start with a table's name.
    pub(super) fn path(
        &self,
        path: &mut [&mut Ident],
        prefers_aliases: bool,
    ) -> Result<Option<Column>> {
        for scope in self.scopes.iter().rev() {
            // A table's name may follow those of its catalog and its schema.
            for at in 0..path.len().saturating_sub(1).min(3) {
                let is_column =
                    at > 0 && Column::find(&mut path[0].clone(), scope.columns())?.is_some();
                if !is_column && let Some(relation) = scope.relation(path[at])? {
                    return descend(&mut path[at + 1..], &relation.columns);
                }
            }
            let (columns, aliases) =
                (Vec::from_iter(scope.columns()), Vec::from_iter(&scope.aliases));
            for names in if prefers_aliases { [aliases, columns] } else { [columns, aliases] } {
                if let Some(column) = Column::find(path[0], names.into_iter())? {
                    return if path.len() == 1 {
                        Ok(Some(column.clone()))
                    } else {
                        descend(&mut path[1..], &column.fields)
                    };
                }
            }
        }
        Ok(None)
    }
}

fn descend(path: &mut [&mut Ident], columns: &[Column]) -> Result<Option<Column>> {
    match Column::find(path[0], columns.iter())? {
        Some(column) if path.len() > 1 => descend(&mut path[1..], &column.fields),
        column => Ok(column.cloned()),
    }
}

/// The identifiers in `a.b[1].c`, if `expr` is such a path.
pub fn path_of(expr: &mut Expr) -> Option<Vec<&mut Ident>> {
    match expr {
        Expr::Identifier(ident) => Some(vec![ident]),
        Expr::CompoundIdentifier(idents) => Some(idents.iter_mut().collect()),
        Expr::Nested(inner) => path_of(inner),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut path = path_of(root)?;
            for access in access_chain {
                if let AccessExpr::Dot(field) = access {
                    path.extend(path_of(field)?);
                }
            }
            Some(path)
        }
        _ => None,
    }
}

struct Walk<'r, 'a> {
    resolver: &'r mut Resolver<'a>,
    prefers_aliases: bool,
    /// How many queries deep the walk is. Those have been resolved as a whole.
    queries: usize,
    aggregates: usize,
    /// The expressions that name fields after a dot, and so no columns. They are only compared.
    fields: Vec<*const Expr>,
}

impl VisitorMut for Walk<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        self.queries += 1;
        flow(if self.queries == 1 { self.resolver.query(query).map(drop) } else { Ok(()) })
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<DataFusionError> {
        self.queries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        match expr {
            _ if self.queries > 0 || self.fields.contains(&std::ptr::from_ref(expr)) => {
                return ControlFlow::Continue(());
            }
            Expr::Function(call) if self.resolver.aggregates(call) => self.aggregates += 1,
            Expr::Lambda(lambda) => {
                let columns =
                    lambda.params.iter().map(|it| Column::named(spelling(&it.name))).collect();
                self.resolver.scopes.push(Scope {
                    relations: vec![Relation { name: None, columns }],
                    aliases: Vec::new(),
                });
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let fields = access_chain.iter().filter_map(|it| {
                    if let AccessExpr::Dot(field) = it { Some(field) } else { None }
                });
                let is_path = matches!(**root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
                self.fields
                    .extend(fields.chain(is_path.then_some(&**root)).map(std::ptr::from_ref));
            }
            _ => {}
        }
        let prefers_aliases = self.prefers_aliases && self.aggregates == 0;
        flow(
            path_of(expr).map_or(Ok(()), |mut path| {
                self.resolver.path(&mut path, prefers_aliases).map(drop)
            }),
        )
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        match expr {
            _ if self.queries > 0 || self.fields.contains(&std::ptr::from_ref(expr)) => {}
            Expr::Function(call) if self.resolver.aggregates(call) => self.aggregates -= 1,
            Expr::Lambda(_) => drop(self.resolver.scopes.pop()),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
