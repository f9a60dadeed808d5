//! A table in a fraction of its memory, from which any rows can still be gathered.
//!
//! A column of few distinct strings becomes codes into a dictionary. Codes, and any other values that
//! [narrow], are then packed into words, with just the bits in which they differ.

use arrow::datatypes::DataType;

use super::gather::{Selection, take, take_into, take_views};
use super::hashing::key_of;
use super::narrow::{Narrowed, narrow};
use crate::columns::{Column, Table, is_text};
use crate::device::kernels::{PackedField, Words};
use crate::device::tuning::WORD_FIELDS;
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Strings get a dictionary if each is in this many rows on average.
const ROWS_PER_ENTRY: usize = 64;

pub struct PackedTable {
    /// The table's columns, of which the packed ones have only their validity, and then the words.
    stored: Table,
    columns: Vec<Packing>,
}

/// How one column is restored.
struct Packing {
    /// The type of its values, or of its codes if it has a dictionary.
    data_type: DataType,
    /// The stored column whose words hold it, and its place in them.
    field: Option<(usize, PackedField)>,
    dictionary: Option<Table>,
}

impl PackedTable {
    /// Shares no memory with `table`, which has rows. Waits for the device.
    pub fn new(stream: &Stream, table: &Table) -> Result<PackedTable> {
        let (mut stored, mut columns) = (table.clone(), Vec::new());
        for (index, column) in stored.columns.iter_mut().enumerate() {
            let (codes, dictionary) = encode(stream, &table.project([index]))?.unzip();
            *column = codes.unwrap_or_else(|| column.clone());
            columns.push(Packing { data_type: column.data_type.clone(), field: None, dictionary });
        }
        let mut narrowed = narrow(stream, &stored)?;
        narrowed.retain(|it| !is_text(&columns[it.column].data_type));
        for word in fill_words(narrowed) {
            let fields: Vec<_> = word.iter().map(|it| it.field.clone()).collect();
            for (number, Narrowed { column, .. }) in word.into_iter().enumerate() {
                columns[column].field =
                    Some((stored.columns.len(), PackedField::of(&fields, number)));
                let Column { data_type, values, .. } = &mut stored.columns[column];
                (*data_type, *values) = (DataType::FixedSizeBinary(0), values.slice(0..0));
            }
            let words = Words::alloc(stream, table.rows, u64::BITS)?;
            stream.pack_words(&fields, &words)?;
            stored.columns.push(Column::plain(DataType::UInt64, words.bytes));
        }
        let all = Selection { table: stored, rows: None };
        Ok(PackedTable { stored: take_lasting(stream, &all.table, &all.rows(stream)?)?, columns })
    }

    pub fn bytes(&self) -> usize {
        let dictionaries = self.columns.iter().filter_map(|it| it.dictionary.as_ref());
        self.stored.bytes() + dictionaries.map(Table::bytes).sum::<usize>()
    }

    /// These `columns` of all rows.
    pub fn project(&self, stream: &Stream, columns: impl Iterator<Item = usize>) -> Result<Table> {
        self.unpack(stream, &self.stored, columns)
    }

    /// The listed `rows`, of which there is at least one. Waits for the device.
    pub fn take(&self, stream: &Stream, rows: &Buffer<u32>) -> Result<Table> {
        self.unpack(stream, &take(stream, &self.stored, rows)?, 0..self.columns.len())
    }

    fn unpack(
        &self,
        stream: &Stream,
        stored: &Table,
        columns: impl Iterator<Item = usize>,
    ) -> Result<Table> {
        let columns = columns.map(|index| {
            let Packing { data_type, field, dictionary } = &self.columns[index];
            let mut column =
                Column { data_type: data_type.clone(), ..stored.columns[index].clone() };
            if let Some((word, field)) = field {
                let words = Words::wide(stored.columns[*word].values.clone());
                column.values = stream.unpack_field(field, &words)?;
            }
            let Some(dictionary) = dictionary else { return Ok(column) };
            Ok(take_views(stream, dictionary, &column.values.cast())?.columns.remove(0))
        });
        Ok(Table { rows: stored.rows, columns: columns.collect::<Result<_>>()? })
    }
}

fn take_lasting(stream: &Stream, table: &Table, rows: &Buffer<u32>) -> Result<Table> {
    take_into(stream, table, rows, Stream::alloc_lasting)
}

/// The codes and the dictionary of the only column of `table`, if that has few distinct strings. A null
/// has an entry too.
fn encode(stream: &Stream, table: &Table) -> Result<Option<(Column, Table)>> {
    if !is_text(&table.columns[0].data_type) {
        return Ok(None);
    }
    let grouping = stream.find_groups(&key_of(table), None)?;
    if grouping.leaders.positions.len() > table.rows / ROWS_PER_ENTRY {
        return Ok(None);
    }
    let dictionary = take_lasting(stream, table, &grouping.leaders.positions)?;
    let codes = Column::plain(DataType::UInt32, stream.number_groups(grouping)?.cast());
    Ok(Some((codes, dictionary)))
}

/// Puts each column, from the widest on, in the first word that has room for it.
fn fill_words(mut columns: Vec<Narrowed>) -> Vec<Vec<Narrowed>> {
    columns.sort_by_key(|it| std::cmp::Reverse(it.field.bits));
    let mut words: Vec<Vec<Narrowed>> = Vec::new();
    for column in columns {
        let has_room = |word: &&mut Vec<Narrowed>| {
            let bits = word.iter().chain([&column]).map(|it| it.field.bits).sum::<u32>();
            word.len() < WORD_FIELDS && bits <= u64::BITS
        };
        match words.iter_mut().find(has_room) {
            Some(word) => word.push(column),
            None => words.push(vec![column]),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
    use arrow::compute::{cast, nullif};
    use rand::prelude::*;

    use super::*;
    use crate::columns::upload_column;
    use crate::testing;

    const ROWS: usize = 1000;

    /// Numbers that span `bits` from a random base, as `data_type`, with or without nulls.
    fn column(random: &mut StdRng, data_type: &DataType, bits: u32) -> ArrayRef {
        let base = random.random::<i64>() >> random.random_range(0..64);
        let value = |_| base.wrapping_add(random.random::<i64>() >> (64 - bits));
        let numbers = Int64Array::from_iter_values((0..ROWS).map(value));
        let values = cast(&numbers, data_type).unwrap();
        let null_share = *[0.0, 0.2].choose(random).unwrap();
        let is_null = (0..ROWS).map(|_| Some(random.random_bool(null_share)));
        nullif(&values, &BooleanArray::from_iter(is_null)).unwrap()
    }

    fn pack(stream: &Stream, arrays: &[ArrayRef]) -> (Table, PackedTable) {
        let columns = arrays.iter().flat_map(|it| upload_column(stream, it).unwrap().columns);
        let table = Table { rows: ROWS, columns: columns.collect() };
        (table.clone(), PackedTable::new(stream, &table).unwrap())
    }

    #[test]
    fn any_rows_come_back_as_they_were() {
        use DataType::*;
        let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(1));
        let types =
            [Boolean, Int16, Int32, Int64, UInt64, Float64, Decimal128(38, 3), Utf8, Utf8View];
        for _ in 0..8 {
            let mut arrays = Vec::new();
            for data_type in types.iter().chain(&types) {
                let bits = *[1, 3, 9, 31, 32, 64].choose(&mut random).unwrap();
                arrays.push(column(&mut random, data_type, bits));
            }
            let rows: Vec<u32> = (0..77).map(|_| random.random_range(0..ROWS as u32)).collect();
            let (_, packed) = pack(&stream, &arrays);
            let taken = packed.take(&stream, &stream.write(rows.clone()).unwrap()).unwrap();
            let expected = arrow::compute::take_arrays(&arrays, &UInt32Array::from(rows), None);
            assert_eq!(taken.read(&stream, 0..taken.rows).unwrap().1, expected.unwrap());
        }
    }

    #[test]
    fn small_ranges_and_few_strings_share_one_word() {
        let (stream, mut random) = (testing::stream(), StdRng::seed_from_u64(2));
        let columns =
            [(DataType::Int64, 20), (DataType::Decimal128(38, 0), 30), (DataType::Utf8, 3)];
        let arrays = columns.map(|(data_type, bits)| column(&mut random, &data_type, bits));
        let (table, packed) = pack(&stream, &arrays);
        assert!(table.bytes() >= 40 * ROWS && packed.bytes() < 10 * ROWS, "{}", packed.bytes());
    }
}
