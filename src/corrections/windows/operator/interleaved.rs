//! One function's progress through partitions whose rows may arrive mixed, as in a stream that never
//! ends and so cannot be sorted. Each partition has a lane of its own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::{interleave, take_arrays};
use datafusion::common::ScalarValue;
use datafusion::common::utils::get_row_at_idx;
use datafusion::error::Result;

use super::lane::{Lane, Results};
use super::recipe::Recipe;

pub struct Interleaved {
    recipe: Arc<Recipe>,
    /// The positions of the partition keys that the input is sorted by.
    sorted_keys: Vec<usize>,
    /// The lane's number for each partition that may have more rows.
    open: HashMap<Vec<ScalarValue>, usize>,
    lanes: HashMap<usize, Lane>,
    lanes_so_far: usize,
    /// The lanes that have ended, but whose results are not all out.
    ended: Vec<usize>,
    /// The lane's number for each row whose result is not out.
    waiting: VecDeque<usize>,
    pub results: Results,
}

impl Interleaved {
    pub fn new(recipe: Arc<Recipe>, sorted_keys: Vec<usize>) -> Interleaved {
        let (open, lanes, ended, waiting, results) = Default::default();
        Interleaved { recipe, sorted_keys, open, lanes, lanes_so_far: 0, ended, waiting, results }
    }

    /// Takes some rows with their partition `keys`. No later row has a first order key before
    /// `watermark`.
    pub fn push(
        &mut self,
        columns: &[ArrayRef],
        keys: &[ArrayRef],
        watermark: Option<&ArrayRef>,
    ) -> Result<()> {
        let (rows, mut rows_of) = (columns[0].len(), HashMap::<_, Vec<u32>>::new());
        for row in 0..rows {
            let number = *self.open.entry(get_row_at_idx(keys, row)?).or_insert(self.lanes_so_far);
            if number == self.lanes_so_far {
                self.lanes.insert(number, Lane::new(&self.recipe)?);
                self.lanes_so_far += 1;
            }
            rows_of.entry(number).or_default().push(row as u32);
            self.waiting.push_back(number);
        }
        for (number, rows) in rows_of {
            self.lane(number).push(take_arrays(columns, &UInt32Array::from(rows), None)?, &[]);
        }
        let (last, sorted_keys) = (get_row_at_idx(keys, rows - 1)?, self.sorted_keys.clone());
        self.advance(|key| sorted_keys.iter().any(|at| key[*at] != last[*at]), watermark)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.advance(|_| true, None)
    }

    fn lane(&mut self, number: usize) -> &mut Lane {
        self.lanes.get_mut(&number).expect("a lane stays until its results are out")
    }

    fn advance(
        &mut self,
        has_ended: impl Fn(&[ScalarValue]) -> bool,
        watermark: Option<&ArrayRef>,
    ) -> Result<()> {
        for (key, number) in std::mem::take(&mut self.open) {
            self.lane(number).advance(has_ended(&key), watermark)?;
            if has_ended(&key) {
                self.ended.push(number);
            } else {
                self.open.insert(key, number);
            }
        }
        self.collect_results()?;
        let lanes = &mut self.lanes;
        self.ended
            .retain(|number| lanes[number].results.rows > 0 || lanes.remove(number).is_none());
        Ok(())
    }

    /// Puts the lanes' results into the order of their rows, up to the first row that has none yet.
    fn collect_results(&mut self) -> Result<()> {
        // Each lane that gives results, with how many, and its position in that list.
        let (mut givers, mut position_of, mut places) = (Vec::new(), HashMap::new(), Vec::new());
        for number in &self.waiting {
            let position = *position_of.entry(*number).or_insert_with(|| {
                givers.push((*number, 0));
                givers.len() - 1
            });
            let given = &mut givers[position].1;
            if *given == self.lanes[number].results.rows {
                break;
            }
            places.push((position, *given));
            *given += 1;
        }
        if places.is_empty() {
            return Ok(());
        }
        self.waiting.drain(..places.len());
        let givers = givers.into_iter().filter(|(_, given)| *given > 0);
        let pieces = givers.map(|(number, given)| self.lane(number).results.pop(given));
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        self.results
            .push(interleave(&pieces.iter().map(Arc::as_ref).collect::<Vec<_>>(), &places)?);
        Ok(())
    }
}
