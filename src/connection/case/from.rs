//! The tables and joins of a `FROM` clause. Each function returns the columns of its `*`.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{JoinConstraint, JoinOperator, TableFactor, TableWithJoins};

use super::scope::{Column, adopt_spellings, alias_for, aliased, last_part, spelling};
use super::{Resolver, respell_columns};

impl Resolver<'_> {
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
            self.respell_keys(&mut join.relation, &mut right, &keys)?;
            self.expressions(&mut join.join_operator)?;
            columns.extend(right.into_iter().filter(|it| !keys.contains(&it.name)));
        }
        Ok(columns)
    }

    /// DataFusion joins only columns of the same spelling. So those of the `right` table that are
    /// like `keys` get theirs, through a list of aliases.
    fn respell_keys(
        &mut self,
        right: &mut TableFactor,
        columns: &mut [Column],
        keys: &[String],
    ) -> Result<()> {
        if !adopt_spellings(columns, keys) {
            return Ok(());
        }
        let number = self.scope().relations.len();
        let (TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. }, Some(relation)) =
            (right, self.scope().relations.last_mut())
        else {
            return plan_err!(
                "the sides of a join spell one of the columns {keys:?} in two ways. Join them with ON"
            );
        };
        relation.columns = columns.to_vec();
        *alias = Some(alias_for(
            relation.name.get_or_insert_with(|| format!("subquery_{number}")),
            columns,
        ));
        Ok(())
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
            TableFactor::Table { name, alias, args, .. }
                if ["range", "generate_series"]
                    .contains(&name.to_string().to_lowercase().as_str()) =>
            {
                self.expressions(args)?;
                aliased(None, vec![Column::named("value".into())], alias.as_ref())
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

fn constraint_of(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(it) | Inner(it) | Left(it) | LeftOuter(it) | Right(it) | RightOuter(it)
        | FullOuter(it) | Semi(it) | LeftSemi(it) | RightSemi(it) | Anti(it) | LeftAnti(it)
        | RightAnti(it) => Some(it),
        _ => None,
    }
}
