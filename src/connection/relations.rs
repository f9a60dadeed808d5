//! Finds the tables that a statement names, and opens its files, each once.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, ObjectNamePart, TableAlias,
    TableFactor, VisitMut, VisitorMut,
};

use super::case::{self, Schemas, respell};
use super::names::looks_like_path;
use crate::tables::{self, Definition};

/// Spells the names in `statement` as their tables and columns do, and gives `state` its files.
pub async fn resolve(statement: &mut Statement, state: &mut SessionState) -> Result<()> {
    let folds = state.config_options().sql_parser.enable_ident_normalization;
    let mut finder = Finder {
        state,
        folds,
        names: Vec::new(),
        calls: Vec::new(),
        own_names: Vec::new(),
        defined: Vec::new(),
    };
    finder.statement(statement).break_value().map_or(Ok(()), Err)?;
    let Finder { names, calls, own_names, .. } = finder;

    let mut files = HashMap::new();
    for Call { name, format, locations, options } in calls {
        let definition =
            Definition { locations: &locations, format: Some(format), options, statement: None };
        files.insert(name, tables::open(state, definition).await?);
    }
    let mut schemas = Schemas::new();
    for name in names {
        let Ok(reference) = object_name_to_table_reference(name.clone(), folds) else { continue };
        let Ok(schema) = state.schema_for_ref(reference.clone()) else { continue };
        let path = reference.table().to_string();
        let table = if schema.table_exist(&path) {
            schema.table(&path).await?
        } else if files.contains_key(&path) || reference.schema().is_some() || path.is_empty() {
            files.get(&path).cloned()
        } else {
            let opened = tables::open(
                state,
                Definition { locations: std::slice::from_ref(&path), ..Definition::default() },
            )
            .await;
            // A path or an existing folder must open. Any other word may be a mistyped table, or a CTE.
            let is_file = looks_like_path(&path)
                || (Path::new(&path).exists() && !own_names.contains(&path.to_lowercase()));
            let opened = if is_file { Some(opened?) } else { opened.ok() };
            files.extend(opened.clone().map(|table| (path, table)));
            opened
        };
        schemas.extend(table.map(|table| (name, table.schema())));
    }
    let tables = Arc::clone(state.catalog_list());
    state.register_catalog_list(Arc::new(DynamicFileCatalog::new(tables, Arc::new(Opened(files)))));
    if folds { case::resolve(statement, &schemas, state) } else { Ok(()) }
}

#[derive(Debug)]
struct Opened(HashMap<String, Arc<dyn TableProvider>>);

#[async_trait]
impl UrlTableFactory for Opened {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.0.get(name).cloned())
    }
}

/// A call such as `read_csv(['a.csv', 'b.csv'], delimiter => ';')`.
struct Call {
    name: String,
    format: &'static str,
    locations: Vec<String>,
    options: HashMap<String, String>,
}

struct Finder<'a> {
    state: &'a SessionState,
    folds: bool,
    names: Vec<ObjectName>,
    calls: Vec<Call>,
    /// The names, in lower case, that the statement gives a meaning of its own.
    own_names: Vec<String>,
    /// What it creates or drops, until the walk comes to that.
    defined: Vec<ObjectName>,
}

type Flow = ControlFlow<DataFusionError>;

impl Finder<'_> {
    fn statement(&mut self, statement: &mut Statement) -> Flow {
        match statement {
            Statement::Statement(statement) => statement.visit(self),
            Statement::Explain(explain) => self.statement(&mut explain.statement),
            Statement::CopyTo(copy) => match &mut copy.source {
                CopyToSource::Query(query) => query.visit(self),
                CopyToSource::Relation(name) => self.pre_visit_relation(name),
            },
            Statement::CreateExternalTable(table) => self.define(&mut table.name),
            Statement::Reset(_) => Flow::Continue(()),
        }
    }

    /// Tells whether `name` is that of a table, which it is now spelt as.
    fn respell(&self, name: &mut ObjectName) -> Result<bool> {
        let options = &self.state.config_options().catalog;
        let mut parts = name.0.iter_mut().rev().filter_map(|part| match part {
            ObjectNamePart::Identifier(ident) if self.folds => Some(ident),
            _ => None,
        });
        let (Some(table), schema, catalog) = (parts.next(), parts.next(), parts.next()) else {
            return Ok(false);
        };
        let among = |ident: Option<&mut Ident>, names: Vec<String>, default: &str| match ident {
            Some(ident) => {
                respell(ident, names.iter().map(String::as_str)).map(|_| case::spelling(ident))
            }
            None => Ok(default.to_string()),
        };
        let catalogs = self.state.catalog_list();
        let Some(catalog) =
            catalogs.catalog(&among(catalog, catalogs.catalog_names(), &options.default_catalog)?)
        else {
            return Ok(false);
        };
        let Some(schema) =
            catalog.schema(&among(schema, catalog.schema_names(), &options.default_schema)?)
        else {
            return Ok(false);
        };
        Ok(respell(table, schema.table_names().iter().map(String::as_str))?.is_some())
    }

    /// The first of `bfs`'s `arguments` as the name of a file, unless it names a table.
    fn file_of_edges(&self, arguments: &[FunctionArg]) -> Option<ObjectName> {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(text))) = arguments.first()?
        else {
            return None;
        };
        let name = text.value.clone().into_string()?;
        let table = TableReference::parse_str(&name);
        let is_table =
            self.state.schema_for_ref(table.clone()).is_ok_and(|it| it.table_exist(table.table()));
        (!is_table).then(|| Ident::with_quote('"', name).into())
    }

    /// A table that is created or dropped is never a file.
    fn define(&self, name: &mut ObjectName) -> Flow {
        self.respell(name).map_or_else(Flow::Break, |_| Flow::Continue(()))
    }
}

impl VisitorMut for Finder<'_> {
    type Break = DataFusionError;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> Flow {
        let names = match statement {
            ast::Statement::CreateTable(table) => std::slice::from_mut(&mut table.name),
            ast::Statement::CreateView(view) => std::slice::from_mut(&mut view.name),
            ast::Statement::ShowCreate { obj_name, .. } => std::slice::from_mut(obj_name),
            ast::Statement::Drop { names, .. } => names,
            _ => &mut [],
        };
        for name in names {
            self.define(name)?;
            self.defined.push(name.clone());
        }
        Flow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> Flow {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.own_names.extend(tables.map(|table| table.alias.name.value.to_lowercase()));
        Flow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        let TableFactor::Table { name, alias, args: args @ Some(_), .. } = factor else {
            return Flow::Continue(());
        };
        let function = name.to_string().to_lowercase();
        let Some(format) = ["parquet", "csv", "json"]
            .into_iter()
            .find(|it| function.strip_prefix("read_") == Some(it))
        else {
            if function == "bfs" {
                self.names.extend(args.as_ref().and_then(|it| self.file_of_edges(&it.args)));
            }
            self.own_names.push(function);
            return Flow::Continue(());
        };
        let table = format!("{function} {}", self.calls.len() + 1);
        let mut call =
            Call { name: table.clone(), format, locations: Vec::new(), options: HashMap::new() };
        if let Err(error) =
            args.take().iter().flat_map(|it| &it.args).try_for_each(|it| call.add(it))
        {
            return Flow::Break(error);
        }
        self.calls.push(call);
        *name = Ident::with_quote('"', table).into();
        alias.get_or_insert(TableAlias {
            explicit: true,
            name: Ident::new(function),
            columns: Vec::new(),
            at: None,
        });
        Flow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> Flow {
        if self.defined.pop_if(|defined| defined == name).is_some() {
            return Flow::Continue(());
        }
        let is_table = match self.respell(name) {
            Ok(is_table) => is_table,
            Err(error) => return Flow::Break(error),
        };
        if let [ObjectNamePart::Identifier(ident)] = &mut name.0[..]
            && !is_table
            && ident.quote_style.is_none()
        {
            if self.own_names.contains(&ident.value.to_lowercase()) {
                return Flow::Continue(());
            }
            // A folder's name keeps its case.
            ident.quote_style = Path::new(&ident.value).exists().then_some('"');
        }
        self.names.push(name.clone());
        Flow::Continue(())
    }
}

impl Call {
    fn add(&mut self, argument: &FunctionArg) -> Result<()> {
        let unfit = || {
            plan_datafusion_err!(
                "read_{} takes a file or a list of files, and options by name, not {argument}",
                self.format
            )
        };
        let text = |expr: &Expr| match expr {
            Expr::Value(value) => {
                Ok(value.value.clone().into_string().unwrap_or_else(|| value.to_string()))
            }
            _ => Err(unfit()),
        };
        let (option, value) = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Array(files))) => {
                return files
                    .elem
                    .iter()
                    .map(text)
                    .collect::<Result<Vec<_>>>()
                    .map(|files| self.locations.extend(files));
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                left,
                op: ast::BinaryOperator::Eq,
                right,
            })) => (left.to_string(), &**right),
            FunctionArg::Unnamed(FunctionArgExpr::Expr(file)) => {
                return text(file).map(|file| self.locations.push(file));
            }
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                (name.value.clone(), value)
            }
            _ => return Err(unfit()),
        };
        self.options.insert(format!("format.{}", option.to_lowercase()), text(value)?);
        Ok(())
    }
}
