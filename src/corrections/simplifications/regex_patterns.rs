//! DataFusion simplifies `s ~ '.*'` to `s IS NOT NULL`, which is false for a null, and copies a
//! pattern's literal backslash into a `LIKE` pattern, where it escapes. DataFusion 56 mends the first.

use datafusion::functions::regex::regexplike::RegexpLikeFunc;
use datafusion::logical_expr::Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
use datafusion::logical_expr::{Expr, binary_expr};

use super::mend::{Scope, value_of};
use super::verbatim::verbatim_beside;

/// The ways in which a pattern can spell a backslash.
const BACKSLASHES: [&str; 4] = [r"\\", r"\x", r"\u", r"\U"];

pub fn mend(expr: &Expr, _: &Scope) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(it)
            if matches!(it.op, RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch) =>
        {
            Some(binary_expr(*it.left.clone(), it.op, hidden(&it.right, &it.left)?))
        }
        Expr::ScalarFunction(call) if call.func.inner().is::<RegexpLikeFunc>() => {
            let [subject, pattern, flags @ ..] = &call.args[..] else { return None };
            Some(call.func.call([&[subject.clone(), hidden(pattern, subject)?], flags].concat()))
        }
        _ => None,
    }
}

fn hidden(pattern: &Expr, subject: &Expr) -> Option<Expr> {
    let value = value_of(pattern)?;
    let text = value.try_as_str()??;
    let misleads = text == ".*" || BACKSLASHES.iter().any(|it| text.contains(it));
    misleads.then(|| verbatim_beside(pattern, subject))?
}
