//! Parameters as DataFusion's scalars. `sortie/_parameters.py` has reduced them to a few forms.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyCapsule, PyDict, PyFloat, PyInt, PyList, PyString};
use sortie::connection::Parameters;

use crate::capsule;
use crate::errors::ProgrammingError;

/// `given` is a list or a dict.
pub fn parameters(given: &Bound<PyAny>) -> PyResult<Parameters> {
    let named = |name: String, value: Bound<PyAny>| match scalar(&value) {
        Ok(value) => Ok((name, value)),
        Err(cause) => {
            let cause = cause.value(given.py());
            Err(ProgrammingError::new_err(format!("cannot bind the parameter ${name}: {cause}")))
        }
    };
    if let Ok(given) = given.cast::<PyDict>() {
        let values = given.iter().map(|(name, value)| named(name.extract()?, value));
        return values.collect::<PyResult<HashMap<_, _>>>().map(Parameters::Named);
    }
    let values = given.cast::<PyList>()?.iter().zip(1_usize..);
    let values = values.map(|(value, number)| Ok(named(number.to_string(), value)?.1));
    values.collect::<PyResult<_>>().map(Parameters::Positional)
}

fn scalar(value: &Bound<PyAny>) -> PyResult<ScalarValue> {
    let converted = if value.is_none() {
        Ok(ScalarValue::Null)
    } else if value.is_instance_of::<PyBool>() {
        Ok(value.extract::<bool>()?.into())
    } else if value.is_instance_of::<PyInt>() {
        Ok(value.extract::<i64>()?.into())
    } else if value.is_instance_of::<PyFloat>() {
        Ok(value.extract::<f64>()?.into())
    } else if value.is_instance_of::<PyString>() {
        Ok(value.extract::<String>()?.into())
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(ScalarValue::Binary(Some(bytes.as_bytes().to_vec())))
    } else if let Ok(items) = value.cast::<PyList>() {
        list(&items.iter().map(|item| scalar(&item)).collect::<PyResult<Vec<_>>>()?)
    } else if let Ok(stream) = value.cast::<PyCapsule>() {
        // The stream holds one row of one column.
        ScalarValue::try_from_array(capsule::import(stream)?.1[0].column(0), 0)
    } else {
        let (plain, data_type) = value.extract::<(Bound<PyAny>, String)>()?;
        cast(&scalar(&plain)?, &data_type)
    };
    converted.map_err(|cause| ProgrammingError::new_err(cause.message().to_string()))
}

fn cast(value: &ScalarValue, data_type: &str) -> Result<ScalarValue> {
    value.cast_to(&data_type.parse()?)
}

fn list(items: &[ScalarValue]) -> Result<ScalarValue> {
    let mut types = Vec::new();
    for data_type in items.iter().map(ScalarValue::data_type) {
        if !data_type.is_null() && !types.contains(&data_type) {
            types.push(data_type);
        }
    }
    let common = match &types[..] {
        [] => DataType::Null,
        [only] => only.clone(),
        // DataFusion would parse the strings, or print the other items.
        _ if types.iter().any(DataType::is_string) && !types.iter().all(DataType::is_string) => {
            return plan_err!("a list mixes strings with other values");
        }
        _ => type_union_resolution(&types).ok_or_else(|| {
            let types = Vec::from_iter(types.iter().map(DataType::to_string)).join(" and ");
            plan_datafusion_err!("a list mixes {types}")
        })?,
    };
    let items = items.iter().map(|item| item.cast_to(&common)).collect::<Result<Vec<_>>>()?;
    Ok(ScalarValue::List(ScalarValue::new_list_nullable(&items, &common)))
}
