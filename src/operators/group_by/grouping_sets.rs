//! ROLLUP, CUBE and GROUPING SETS. Each batch is passed on once for each set, with nulls for the keys
//! that the set lacks, and with the set's id as one more key.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::operators::driver::{BatchStream, Driver};
use crate::operators::expressions::Projection;
use crate::operators::settings::declined;
use crate::operators::{Plan, column_at};

pub struct GroupingSets {
    /// The keys, the set's id, and the input's other columns.
    pub schema: SchemaRef,
    sets: Vec<Arc<Projection>>,
}

impl GroupingSets {
    /// The sets of `stock`, if it has any, over an `input` whose first columns are its keys.
    pub fn of(stock: &AggregateExec, input: &SchemaRef) -> Result<Option<GroupingSets>> {
        let group_by = stock.group_expr();
        if !group_by.has_grouping_set() {
            return Ok(None);
        }
        let (keys, absences) = (group_by.expr().len(), group_by.groups());
        let id_type = stock.schema().field(keys).data_type().clone();
        let mut types: Vec<_> =
            input.fields().iter().map(|field| field.data_type().clone()).collect();
        types.insert(keys, id_type.clone());
        let fields = types
            .into_iter()
            .enumerate()
            .map(|(i, it)| Field::new(format!("column {i}"), it, true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let set = |(number, is_absent): (usize, &Vec<bool>)| {
            let mut columns: Vec<_> =
                (0..input.fields().len()).map(|index| column_at(input, index)).collect();
            for key in (0..keys).filter(|key| is_absent[*key]) {
                columns[key] =
                    lit(ScalarValue::try_from(input.field(key).data_type()).map_err(declined)?);
            }
            let repeats = absences[..number].iter().filter(|earlier| *earlier == is_absent).count();
            let id = ScalarValue::from(id_of(is_absent, repeats)?)
                .cast_to(&id_type)
                .map_err(declined)?;
            columns.insert(keys, lit(id));
            let named = columns
                .into_iter()
                .zip(schema.fields())
                .map(|(it, field)| (it, field.name().clone()));
            let stock: Plan = Arc::new(
                ProjectionExec::try_new(named, Arc::new(EmptyExec::new(Arc::clone(input))))
                    .map_err(declined)?,
            );
            let projection = Projection::of(&stock).filter(Projection::is_for_device);
            projection.map(Arc::new).ok_or_else(|| {
                Error::Unsupported("the GPU has no grouping sets of such keys".to_string())
            })
        };
        let sets = absences.iter().enumerate().map(set).collect::<Result<_>>()?;
        Ok(Some(GroupingSets { schema, sets }))
    }

    /// Makes each copy only when it is asked for, since a CUBE may have thousands.
    pub fn expand(&self, driver: &Driver, input: BatchStream) -> BatchStream {
        let sets: Vec<_> = self.sets.iter().map(|set| set.transform(driver, false)).collect();
        let driver = driver.clone();
        let copies = input.map_ok(move |batch| {
            let driver = driver.clone();
            stream::iter(sets.clone()).flat_map(move |set| {
                driver.transform(stream::iter([Ok(batch.clone())]).boxed(), set)
            })
        });
        copies.try_flatten().boxed()
    }
}

/// DataFusion's id of a set: a bit for each absent key, the first one highest, and above those the
/// number of times that the same set came before.
fn id_of(is_absent: &[bool], repeats: usize) -> Result<u64> {
    let append = |id: u64, absent: &bool| Some(id.checked_mul(2)? + u64::from(*absent));
    let id = is_absent.iter().try_fold(repeats as u64, append);
    id.ok_or_else(|| Error::Unsupported("its grouping sets have over 64 keys".to_string()))
}
