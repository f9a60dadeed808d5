//! The exceptions of PEP 249, and which of them a failure raises.

use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use pyo3::create_exception;
use pyo3::prelude::*;
use sortie::connection::describe;

use crate::Error;

create_exception!(sortie, InterfaceError, Error, "A closed connection or cursor was used.");
create_exception!(sortie, DatabaseError, Error, "A statement failed.");
create_exception!(sortie, DataError, DatabaseError, "A value could not be computed or cast.");
create_exception!(sortie, OperationalError, DatabaseError, "A file, a GPU or memory failed.");
create_exception!(sortie, IntegrityError, DatabaseError, "A row breaks a constraint.");
create_exception!(sortie, InternalError, DatabaseError, "A file is damaged, or this is a bug.");
create_exception!(sortie, ProgrammingError, DatabaseError, "The SQL or a parameter is wrong.");
create_exception!(sortie, NotSupportedError, DatabaseError, "The feature is not supported.");

/// These are the words of DataFusion and of Arrow for a NULL in a column that is `NOT NULL`.
const NULL_REFUSALS: [&str; 2] = ["specifies non-nullable", "is declared as non-nullable"];

/// These words tell that `gpu.placement = require` has refused a query because no GPU works.
const NO_GPU: &str = "cannot run on the GPU: no usable GPU";

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    let classes = [
        py.get_type::<InterfaceError>(),
        py.get_type::<DatabaseError>(),
        py.get_type::<DataError>(),
        py.get_type::<OperationalError>(),
        py.get_type::<IntegrityError>(),
        py.get_type::<InternalError>(),
        py.get_type::<ProgrammingError>(),
        py.get_type::<NotSupportedError>(),
    ];
    classes.iter().try_for_each(|class| module.add(class.name()?, class))
}

/// An exception that is yet to be raised. Its message can be read without the GIL.
#[derive(Clone)]
pub struct Failure {
    class: fn(String) -> PyErr,
    message: String,
}

impl Failure {
    pub fn operational(message: impl Into<String>) -> Failure {
        Failure { class: OperationalError::new_err, message: message.into() }
    }

    pub fn internal(message: String) -> Failure {
        Failure { class: InternalError::new_err, message }
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Failure {
        use DataFusionError as E;
        let class: fn(String) -> PyErr = match error.find_root() {
            E::SQL(..) | E::Plan(_) | E::SchemaError(..) | E::Configuration(_) => {
                ProgrammingError::new_err
            }
            E::NotImplemented(_) => NotSupportedError::new_err,
            E::Internal(_) => InternalError::new_err,
            root if NULL_REFUSALS.iter().any(|words| root.message().contains(words)) => {
                IntegrityError::new_err
            }
            E::ArrowError(cause, _) => match **cause {
                ArrowError::IoError(..) | ArrowError::MemoryError(_) => OperationalError::new_err,
                ArrowError::NotYetImplemented(_) => NotSupportedError::new_err,
                _ => DataError::new_err,
            },
            E::Execution(message) if message.contains(NO_GPU) => OperationalError::new_err,
            E::IoError(_)
            | E::ObjectStore(_)
            | E::ParquetError(_)
            | E::ResourcesExhausted(_)
            | E::External(_) => OperationalError::new_err,
            _ => DatabaseError::new_err,
        };
        Failure { class, message: describe(&error) }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        (failure.class)(failure.message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
