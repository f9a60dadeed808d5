//! The names that an expression can see, and which of them an identifier stands for.

use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, ObjectNamePart, TableAlias, TableAliasColumnDef,
};

use crate::tables::find_name;

#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// The fields of its structs, if it is known to have any.
    pub fields: Vec<Column>,
}

impl Column {
    pub fn named(name: String) -> Column {
        Column { name, fields: Vec::new() }
    }

    pub fn all_of(fields: &Fields) -> Vec<Column> {
        fields
            .iter()
            .map(|it| Column { name: it.name().clone(), fields: Column::within(it.data_type()) })
            .collect()
    }

    fn within(data_type: &DataType) -> Vec<Column> {
        match data_type {
            DataType::Struct(fields) => Column::all_of(fields),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Column::within(item.data_type())
            }
            _ => Vec::new(),
        }
    }

    /// The one of `columns` that `ident` stands for, and is now spelt as.
    pub fn find<'a>(
        ident: &mut Ident,
        columns: impl Iterator<Item = &'a Column> + Clone,
    ) -> Result<Option<&'a Column>> {
        let index = respell(ident, columns.clone().map(|column| column.name.as_str()))?;
        Ok(index.and_then(|index| columns.into_iter().nth(index)))
    }
}

#[derive(Clone)]
pub struct Relation {
    pub name: Option<String>,
    pub columns: Vec<Column>,
}

#[derive(Default)]
pub struct Scope {
    pub relations: Vec<Relation>,
    /// The aliases of the `SELECT` list, once they can be used.
    pub aliases: Vec<Column>,
}

impl Scope {
    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.relations.iter().flat_map(|relation| &relation.columns)
    }

    pub fn relation(&self, ident: &mut Ident) -> Result<Option<&Relation>> {
        let index =
            respell(ident, self.relations.iter().map(|it| it.name.as_deref().unwrap_or_default()))?;
        Ok(index.map(|index| &self.relations[index]))
    }
}

/// The name that DataFusion takes `ident` for.
pub fn spelling(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

/// Finds the one of `names` that `ident` stands for, and makes DataFusion take it for that.
pub fn respell<'a>(
    ident: &mut Ident,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<Option<usize>> {
    let folded = spelling(ident);
    let named = |wanted: &str| names.clone().enumerate().find(|(_, name)| *name == wanted);
    let mut found = named(&ident.value).or_else(|| named(&folded));
    if found.is_none() && ident.quote_style.is_none() {
        let lower = ident.value.to_lowercase();
        let mut alike = names.clone().enumerate().filter(|(_, name)| name.to_lowercase() == lower);
        found = alike.next();
        if let Some(((_, first), (_, second))) =
            found.zip(alike.find(|other| Some(other.1) != found.map(|it| it.1)))
        {
            return plan_err!(
                "{ident} could be \"{first}\" or \"{second}\". Spell it as one of them"
            );
        }
    }
    if let Some((_, name)) = found.filter(|(_, name)| *name != folded) {
        (ident.value, ident.quote_style) = (name.to_string(), Some('"'));
    }
    Ok(found.map(|(index, _)| index))
}

pub fn last_part(name: &mut ObjectName) -> Option<&mut Ident> {
    match name.0.last_mut()? {
        ObjectNamePart::Identifier(ident) => Some(ident),
        ObjectNamePart::Function(_) => None,
    }
}

pub fn aliased(
    name: Option<String>,
    mut columns: Vec<Column>,
    alias: Option<&TableAlias>,
) -> Relation {
    let Some(alias) = alias else { return Relation { name, columns } };
    columns.resize(columns.len().max(alias.columns.len()), Column::named(String::new()));
    columns
        .iter_mut()
        .zip(&alias.columns)
        .for_each(|(column, it)| column.name = spelling(&it.name));
    Relation { name: Some(spelling(&alias.name)), columns }
}

/// Spells each of `columns` that is like one of `names` as that, and tells whether any changed.
pub fn adopt_spellings(columns: &mut [Column], names: &[String]) -> bool {
    let mut is_changed = false;
    for name in names {
        let index = find_name(name, columns.iter().map(|it| it.name.as_str()));
        if let Some(column) =
            index.map(|index| &mut columns[index]).filter(|it| !names.contains(&it.name))
        {
            (column.name, is_changed) = (name.clone(), true);
        }
    }
    is_changed
}

/// The alias that gives a table this `name` and these `columns`.
pub fn alias_for(name: &str, columns: &[Column]) -> TableAlias {
    let quoted = |name: &str| Ident::with_quote('"', name);
    let define = |(column, number): (&Column, usize)| {
        let name = if column.name.is_empty() {
            quoted(&format!("column_{number}"))
        } else {
            quoted(&column.name)
        };
        TableAliasColumnDef { name, data_type: None }
    };
    TableAlias {
        explicit: true,
        name: quoted(name),
        columns: columns.iter().zip(1..).map(define).collect(),
        at: None,
    }
}
