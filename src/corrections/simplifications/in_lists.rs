//! DataFusion intersects and subtracts two `IN` lists of one subject by the spelling of their items.
//! That loses the null of a null subject or item, and misses items that are equal but spelt
//! differently. DataFusion 56 mends it.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};

use super::mend::{Scope, is_constant};
use super::verbatim::verbatim;

pub fn mend(expr: &Expr, _: &Scope) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) =
        expr
    else {
        return None;
    };
    if is_equality(left) || is_equality(right) || is_constant(right) {
        return None;
    }
    let (second, first) = (tests_in(right)?, tests_in(left)?);
    let columns = first.first()?.0.column_refs();
    let mut tests = first.iter().chain(&second);
    let share_a_subject = tests.clone().all(|(subject, _)| subject.column_refs() == columns);
    let is_union = *op == Operator::Or && !tests.any(|(_, is_negated)| *is_negated);
    (share_a_subject && !is_union).then(|| binary_expr(*left.clone(), *op, verbatim(right)))
}

fn is_equality(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq | Operator::NotEq, .. }))
}

/// The subject of each test in `expr`, and whether it may be negated. `None` if the simplifier
/// cannot make one `IN` list of `expr`.
fn tests_in(expr: &Expr) -> Option<Vec<(&Expr, bool)>> {
    use Operator::{And, Eq, NotEq, Or, RegexMatch, RegexNotMatch};
    let (mut tests, mut has_a_not) = (Vec::new(), false);
    let outcome = expr.apply(|node| {
        match node {
            Expr::BinaryExpr(BinaryExpr { op: And | Or, .. }) | Expr::Not(_) => {
                has_a_not |= matches!(node, Expr::Not(_));
                return Ok(TreeNodeRecursion::Continue);
            }
            Expr::InList(list) => tests.push((list.expr.as_ref(), has_a_not || list.negated)),
            Expr::BinaryExpr(it) if matches!(it.op, Eq | NotEq | RegexMatch | RegexNotMatch) => {
                tests.push((node, has_a_not || matches!(it.op, NotEq | RegexNotMatch)));
            }
            Expr::ScalarFunction(call) if call.name() == "array_has" => {
                tests.extend(call.args.last().map(|needle| (needle, has_a_not)));
            }
            _ if is_constant(node) => {}
            _ => return Ok(TreeNodeRecursion::Stop),
        }
        Ok(TreeNodeRecursion::Jump)
    });
    (outcome.ok()? != TreeNodeRecursion::Stop).then_some(tests)
}
