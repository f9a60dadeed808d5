//! In `GROUP BY`, DataFusion replaces an alias by its expression before it reads integers as positions.
//! So with `SELECT 2 AS k`, `GROUP BY k` means the second column.

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, GroupByExpr, Select, SelectItem, UnaryOperator, Value,
};

/// Casts such an integer to its own type. The `GROUP BY` stays, since an input column may have that name.
pub fn correct(select: &mut Select) {
    let GroupByExpr::Expressions(keys, _) = &select.group_by else { return };
    for item in &mut select.projection {
        let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
        let alias = alias.value.to_lowercase();
        let names_it =
            |key| matches!(bare(key), Expr::Identifier(it) if it.value.to_lowercase() == alias);
        if is_integer(expr) && keys.iter().any(names_it) {
            *expr = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(expr.clone()),
                data_type: DataType::BigInt(None),
                array: false,
                format: None,
            };
        }
    }
}

fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) => bare(inner),
        _ => expr,
    }
}

fn is_integer(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr } => is_integer(expr),
        Expr::Value(it) => {
            matches!(&it.value, Value::Number(digits, _) if digits.parse::<i64>().is_ok())
        }
        _ => false,
    }
}
