pub mod again;
pub mod emulator;
pub mod files;
pub mod ledger;
pub mod messages;
pub mod profile;
pub mod random;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use sortie::SessionStateBuilderExt;

#[derive(Clone)]
pub struct Session(pub SessionContext);

impl Session {
    /// Four partitions whatever the machine, and the given options.
    pub fn with(options: &[(&str, &str)]) -> Session {
        let config = SessionConfig::new().with_target_partitions(4).with_information_schema(true);
        let state =
            SessionStateBuilder::new().with_config(config).with_default_features().with_gpu();
        let session = Session(SessionContext::new_with_state(state.build()).enable_url_table());
        again::configure(&session);
        options.iter().for_each(|(key, value)| session.set(key, value));
        session
    }

    /// A session in which anything that leaves the GPU is an error.
    pub fn gpu() -> Session {
        Session::with(&[("gpu.placement", "require")])
    }

    pub fn set(&self, key: &str, value: impl ToString) {
        self.0.state_ref().write().config_mut().options_mut().set(key, &value.to_string()).unwrap();
    }

    /// A new session of plain DataFusion, without `with_gpu()`.
    pub fn plain() -> Session {
        let config = SessionConfig::new().with_target_partitions(4).with_information_schema(true);
        Session(SessionContext::new_with_config(config).enable_url_table())
    }

    /// The same tables and options on plain DataFusion, without `with_gpu()`.
    pub fn stock(&self) -> Session {
        let ours = self.0.state();
        let state = SessionStateBuilder::new()
            .with_config(ours.config().clone().with_create_default_catalog_and_schema(false))
            .with_runtime_env(Arc::clone(ours.runtime_env()))
            .with_catalog_list(Arc::clone(ours.catalog_list()))
            .with_table_functions(ours.table_functions().clone())
            .with_default_features();
        Session(SessionContext::new_with_state(state.build()))
    }

    /// The same tables and options with the corrections, but on the CPU.
    pub fn cpu(&self) -> Session {
        let cpu = Session(SessionContext::new_with_state(self.0.state()));
        cpu.set("gpu.placement", "never");
        cpu
    }

    /// The same tables and options, with another memory pool or disk.
    pub fn with_runtime(&self, runtime: RuntimeEnvBuilder) -> Session {
        let state = SessionStateBuilder::new_from_existing(self.0.state());
        let state = state.with_runtime_env(runtime.build_arc().unwrap()).build();
        Session(SessionContext::new_with_state(state))
    }

    pub fn register(&self, name: &str, partitions: Vec<Vec<RecordBatch>>) {
        let schema = partitions.iter().flatten().next().unwrap().schema();
        again::limit_memory(self, partitions.iter().flatten());
        self.0
            .register_table(name, Arc::new(MemTable::try_new(schema, partitions).unwrap()))
            .unwrap();
    }

    pub async fn plan(&self, sql: &str) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.sql(sql).await?.create_physical_plan().await
    }

    pub async fn try_run(&self, sql: &str) -> Result<Ran> {
        let plan = self.plan(sql).await?;
        let batches = collect(Arc::clone(&plan), self.0.task_ctx()).await?;
        for batch in &batches {
            assert_eq!(batch.schema().fields(), plan.schema().fields(), "{sql}");
            batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        }
        let ran = Ran { plan, batches };
        again::report(&ran);
        Ok(ran)
    }

    pub async fn run(&self, sql: &str) -> Ran {
        let mut outcome = self.try_run(sql).await;
        if let Err(error) = &outcome
            && let Some(roomier) = again::with_the_promised_memory(self, &error.to_string())
        {
            outcome = roomier.try_run(sql).await;
        }
        outcome.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// Runs `sql`, and checks that a GPU operator produced rows for it without the CPU's help.
    pub async fn run_on_gpu(&self, sql: &str) -> Ran {
        let ran = self.run(sql).await;
        assert!(ran.used_the_gpu(), "{sql} did not run on the GPU:\n{}", ran.text());
        ran
    }

    /// Runs `sql`, whose rows have one order, and compares them with the CPU's and with stock's.
    pub async fn check(&self, sql: &str) -> Ran {
        let ran = self.run(sql).await;
        for expected in [self.cpu().run(sql).await, self.stock().run(sql).await] {
            assert_eq!(ran.plan.schema().fields(), expected.plan.schema().fields(), "{sql}");
            assert_same(&ran.rows(), &expected.rows(), sql);
        }
        ran
    }

    pub async fn error(&self, sql: &str) -> String {
        self.try_run(sql).await.err().unwrap_or_else(|| panic!("{sql} succeeded")).to_string()
    }
}

/// As [`Session::check`], and the GPU produced the rows without the CPU's help.
pub async fn agrees_with_stock(session: &Session, sql: &str) -> Ran {
    let ran = session.check(sql).await;
    assert!(ran.used_the_gpu(), "{sql} did not run on the GPU:\n{}", ran.text());
    ran
}

/// A query that has run.
pub struct Ran {
    pub plan: Arc<dyn ExecutionPlan>,
    pub batches: Vec<RecordBatch>,
}

impl Ran {
    /// The value of a metric at each operator that has it, from the top down.
    pub fn metrics(&self, name: &str) -> Vec<usize> {
        fn visit(plan: &dyn ExecutionPlan, name: &str, found: &mut Vec<usize>) {
            let metrics = plan.metrics().unwrap_or_default();
            found.extend(
                metrics.sum(|metric| metric.value().name() == name).map(|sum| sum.as_usize()),
            );
            plan.children().into_iter().for_each(|child| visit(child.as_ref(), name, found));
        }
        let mut found = Vec::new();
        visit(self.plan.as_ref(), name, &mut found);
        found
    }

    pub fn metric(&self, name: &str) -> usize {
        self.metrics(name).iter().sum()
    }

    pub fn used_the_gpu(&self) -> bool {
        let help = self.metric("cpu_fallbacks") + self.metric("rows_evaluated_on_cpu");
        let moved = ["bytes_uploaded", "cache_hits", "cache_misses"].map(|name| self.metric(name));
        moved != [0; 3] && help == 0
    }

    pub fn text(&self) -> String {
        displayable(self.plan.as_ref()).indent(false).to_string()
    }

    pub fn rows(&self) -> Vec<Vec<u8>> {
        rows_of(&self.batches, &(0..self.plan.schema().fields().len()).collect::<Vec<_>>())
    }

    /// The first column, which is a BIGINT.
    pub fn ids(&self) -> Vec<i64> {
        let columns = self.batches.iter().map(|batch| batch.column(0).as_primitive::<Int64Type>());
        columns.flat_map(|column| column.values().to_vec()).collect()
    }
}

/// Each row as bytes that are equal just if the values are, to the bit, however they are encoded.
pub fn rows_of(batches: &[RecordBatch], columns: &[usize]) -> Vec<Vec<u8>> {
    let rows = |batch: &RecordBatch| {
        let plain = |column: &ArrayRef| match column.as_any_dictionary_opt() {
            Some(dictionary) => take(dictionary.values(), dictionary.keys(), None).unwrap(),
            None => Arc::clone(column),
        };
        let columns: Vec<_> = columns.iter().map(|column| plain(batch.column(*column))).collect();
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect()).unwrap().convert_columns(&columns).unwrap();
        rows.iter().map(|row| row.data().to_vec()).collect::<Vec<_>>()
    };
    batches.iter().flat_map(rows).collect()
}

/// Like `assert_eq!`, but names the first difference rather than print thousands of rows.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T], case: &str) {
    assert_eq!(found.len(), expected.len(), "row count: {case}");
    for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found, expected, "row {row}: {case}");
    }
}
