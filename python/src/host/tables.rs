//! Tables in the capsules that the host takes and gives.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, not_impl_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{TaskContext, TaskContextProvider};
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion_ffi::proto::logical_extension_codec::FFI_LogicalExtensionCodec;
use datafusion_ffi::table_provider::FFI_TableProvider;
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use sortie::connection::StreamedTable;

use crate::producer::PythonProducer;
use crate::{capsule, tasks};

/// Each capsule must name a context in which to decode expressions, though ours are sent none.
fn context() -> Arc<dyn TaskContextProvider> {
    // A capsule holds its context only weakly.
    static CONTEXT: LazyLock<Arc<SessionContext>> = LazyLock::new(Arc::default);
    Arc::clone(&CONTEXT) as _
}

/// A table for the host's `read_table`.
#[pyclass(frozen, module = "sortie._sortie")]
pub struct Table(Arc<dyn TableProvider>);

#[pymethods]
impl Table {
    /// A table with the columns of the stream `like`. Each scan calls `produce`.
    #[new]
    fn new(produce: Py<PyAny>, like: &Bound<PyCapsule>) -> PyResult<Table> {
        let producer = Arc::new(PythonProducer(Arc::new(produce)));
        Ok(Table(Arc::new(StreamedTable { schema: capsule::import(like)?.0, producer })))
    }

    fn __datafusion_table_provider__<'py>(
        &self,
        session: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let runtime = Some(tasks::runtime()?.handle().clone());
        let table = FFI_TableProvider::new(Arc::clone(&self.0), false, runtime, &context(), None);
        PyCapsule::new_with_value(session.py(), table, c"datafusion_table_provider")
    }
}

/// A codec with which the host can serialize the tables that are not files.
#[pyclass(frozen, module = "sortie._sortie")]
#[derive(Default)]
pub struct TableCodec(Arc<NumberedTables>);

#[pymethods]
impl TableCodec {
    #[new]
    fn new() -> TableCodec {
        TableCodec::default()
    }

    fn __datafusion_logical_extension_codec__<'py>(
        &self,
        session: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let codec = FFI_LogicalExtensionCodec::new(Arc::clone(&self.0) as _, None, &context());
        PyCapsule::new_with_value(session.py(), codec, c"datafusion_logical_extension_codec")
    }

    /// The tables that have been serialized, in the order of their numbers.
    fn tables(&self) -> Vec<Table> {
        self.0.0.lock().iter().cloned().map(Table).collect()
    }
}

impl Drop for TableCodec {
    fn drop(&mut self) {
        // Each of the host's tables holds the codec that it was serialized with.
        drop(std::mem::take(&mut *self.0.0.lock()));
    }
}

/// Serializes a table as its position in this list.
#[derive(Debug, Default)]
pub(super) struct NumberedTables(pub Mutex<Vec<Arc<dyn TableProvider>>>);

impl LogicalExtensionCodec for NumberedTables {
    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        table: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let mut tables = self.0.lock();
        bytes.extend(tables.len().to_le_bytes());
        tables.push(table);
        Ok(())
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        name: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        // The host puts the codec's name in front of what the codec wrote.
        let number = bytes.last_chunk().copied().map(usize::from_le_bytes);
        let table = number.and_then(|number| self.0.lock().get(number).cloned());
        table.ok_or_else(|| plan_datafusion_err!("the table {name} was not serialized"))
    }

    fn try_encode(&self, node: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("the operator {} cannot be serialized", node.node.name())
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("the plan has an operator that is not DataFusion's own")
    }
}
