//! The values of `?`, `$1` and `$name`, and the check that they fit a statement.

mod literals;
mod placeholders;

use std::collections::HashMap;

use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::sql::parser::Statement;

pub use self::placeholders::has_placeholders;
use self::placeholders::number_placeholders;

/// What a caller gives for the placeholders of a statement.
#[derive(Debug)]
pub enum Parameters {
    /// The values of `$1`, `$2` and so on, or of each `?` from left to right.
    Positional(Vec<ScalarValue>),
    /// The values by their names, without the `$`. The statement need not use them all.
    Named(HashMap<String, ScalarValue>),
}

/// A value for each placeholder of one statement, by its name or number.
#[derive(Debug, Default)]
pub struct Bindings(HashMap<String, ScalarValue>);

impl Bindings {
    /// Numbers each `?` of `statement`, and checks that `parameters` fit its placeholders.
    pub fn new(statement: &mut Statement, parameters: Parameters) -> Result<Bindings> {
        let names = number_placeholders(statement)?;
        let values: HashMap<_, _> = match parameters {
            Parameters::Named(values) => values,
            Parameters::Positional(values) => {
                let mut wanted = 0;
                for name in &names {
                    let Ok(number) = name.parse::<usize>() else {
                        return plan_err!("the parameter ${name} needs its value in a mapping");
                    };
                    wanted = wanted.max(number);
                }
                let given = values.len();
                if given != wanted {
                    return plan_err!("the statement takes {wanted} parameter(s), but got {given}");
                }
                (1_usize..).map(|number| number.to_string()).zip(values).collect()
            }
        };
        match names.iter().find(|&name| !values.contains_key(name)) {
            Some(name) => plan_err!("there is no value for the parameter ${name}"),
            None if names.is_empty() => Ok(Bindings::default()),
            None => Ok(Bindings(values)),
        }
    }
}
