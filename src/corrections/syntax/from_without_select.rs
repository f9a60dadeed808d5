//! DataFusion plans `FROM t`, with no `SELECT`, as rows without columns.

use datafusion::sql::sqlparser::ast::{Select, SelectFlavor, SelectItem};

pub fn correct(select: &mut Select) {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.flavor = SelectFlavor::Standard;
        select.projection = vec![SelectItem::Wildcard(Default::default())];
    }
}
