//! Finds and numbers the placeholders of a statement.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    self, CreateView, Expr, GroupByExpr, OrderBy, OrderByKind, Query, Select, Value, ValueWithSpan,
    VisitMut, VisitorMut,
};

/// Whether `statement` needs values.
pub fn has_placeholders(statement: &mut Statement) -> bool {
    let mut found = false;
    walk(statement, &mut Placeholders(|_: &mut ValueWithSpan| found = true));
    found
}

/// Gives each `?` the number of its place in the text, and returns the names of all placeholders.
pub fn number_placeholders(statement: &mut Statement) -> Result<BTreeSet<String>> {
    if let Some(cause) = walk(statement, &mut Misplaced) {
        return plan_err!("{cause}");
    }
    let (mut marks, mut names) = (BTreeSet::new(), BTreeSet::new());
    let mut find = Placeholders(|found: &mut ValueWithSpan| match name_in(&found.value) {
        Some("") => _ = marks.insert(found.span.start),
        name => names.extend(name.map(String::from)),
    });
    walk(statement, &mut find);
    if let Some(name) = names.first().filter(|_| !marks.is_empty()) {
        return plan_err!("a statement cannot have both ? and ${name} as parameters");
    }
    // The walk does not follow the order of the text.
    let numbers: HashMap<_, usize> = marks.into_iter().zip(1..).collect();
    let mut renumber = Placeholders(|found: &mut ValueWithSpan| {
        if let Some(number) = numbers.get(&found.span.start) {
            found.value = Value::Placeholder(format!("${number}"));
        }
    });
    walk(statement, &mut renumber);
    names.extend(numbers.values().map(usize::to_string));
    Ok(names)
}

pub type Flow = ControlFlow<()>;

/// Visits the parts of `statement` that take parameters, and returns what the visitor stopped with.
pub fn walk<V: VisitorMut>(statement: &mut Statement, visitor: &mut V) -> Option<V::Break> {
    match statement {
        Statement::Statement(statement) => match **statement {
            // The placeholders of these get their values from a later statement.
            ast::Statement::Prepare { .. } | ast::Statement::CreateFunction(_) => None,
            _ => statement.visit(visitor).break_value(),
        },
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(visitor).break_value()
        }
        Statement::Explain(explain) => walk(&mut explain.statement, visitor),
        _ => None,
    }
}

/// A visitor that passes each placeholder to a function.
struct Placeholders<F>(F);

impl<F: FnMut(&mut ValueWithSpan)> VisitorMut for Placeholders<F> {
    type Break = ();

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> Flow {
        if name_in(&value.value).is_some() {
            self.0(value);
        }
        Flow::Continue(())
    }
}

/// A placeholder's text after its first character, which is nothing for `?`.
fn name_in(value: &Value) -> Option<&str> {
    let Value::Placeholder(text) = value else { return None };
    text.get(1..)
}

pub fn name_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(value) = expr else { return None };
    name_in(&value.value)
}

/// A visitor that stops at a placeholder where none may be, and says why.
struct Misplaced;

impl VisitorMut for Misplaced {
    type Break = &'static str;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Self::Break> {
        let ast::Statement::CreateView(CreateView { query, .. }) = statement else {
            return ControlFlow::Continue(());
        };
        let mut found = false;
        _ = query.visit(&mut Placeholders(|_: &mut ValueWithSpan| found = true));
        if found {
            ControlFlow::Break("a view cannot have parameters")
        } else {
            ControlFlow::Continue(())
        }
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        match &query.order_by {
            Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })
                if keys.iter().any(|key| name_of(&key.expr).is_some()) =>
            {
                ControlFlow::Break("a parameter is a value, and cannot name a column to ORDER BY")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        match &select.group_by {
            GroupByExpr::Expressions(keys, _) if keys.iter().any(|key| name_of(key).is_some()) => {
                ControlFlow::Break("a parameter is a value, and cannot name a column to GROUP BY")
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
