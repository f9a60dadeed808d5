//! Columns whose values are in the names of folders, as in `year=2024/month=7/`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use object_store::ObjectMeta;

use super::location::Location;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The names and types of those that `files` have.
pub fn columns(location: &Location, files: &[ObjectMeta]) -> Result<Vec<(String, DataType)>> {
    let names = files.first().map_or_else(Vec::new, |first| pairs(location, first));
    let names: Vec<_> = names.into_iter().map(|(name, _)| name).collect();
    check(location, files, &names)?;
    let rows: Vec<_> = files.iter().map(|file| pairs(location, file)).collect();
    let column = |(i, name): (usize, &&str)| {
        let values: Vec<_> = rows.iter().map(|row| row[i].1).filter(|it| *it != NULL).collect();
        (name.to_string(), type_of(&values))
    };
    Ok(names.iter().enumerate().map(column).collect())
}

/// DataFusion would skip a file that lies under other names.
pub fn check(location: &Location, files: &[ObjectMeta], names: &[&str]) -> Result<()> {
    for file in files {
        let found: Vec<_> = pairs(location, file).into_iter().map(|(name, _)| name).collect();
        if found != names {
            let cause = format!("its partition columns are {found:?}, and other files' {names:?}");
            return Err(location.error(file, cause));
        }
    }
    Ok(())
}

fn pairs<'a>(location: &'a Location, file: &'a ObjectMeta) -> Vec<(&'a str, &'a str)> {
    let mut folders = location.path_to(file);
    folders.pop();
    folders.into_iter().map_while(|folder| folder.split_once('=')).collect()
}

/// Integers or dates if nothing is lost by that, as the zero of `07` would be.
fn type_of(values: &[&str]) -> DataType {
    let fits = |data_type: &DataType| {
        let read = |text: &str| ScalarValue::try_from_string(text.to_string(), data_type);
        values.iter().all(|text| read(text).is_ok_and(|value| value.to_string() == *text))
    };
    [DataType::Int64, DataType::Date32].into_iter().find(fits).unwrap_or(DataType::Utf8View)
}
